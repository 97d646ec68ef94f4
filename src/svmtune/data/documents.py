"""Free text in a table: its words, and rows that carry it beside their numbers."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

# Chinese, Japanese and Thai put no spaces between words, so each character stands for one.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # Vowel signs, which `\w` leaves out.
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[{_MARKS}])+")


def words_of(text: str) -> list[str]:
    """The words of a text, in lower case.

    >>> words_of("Braund, Mr. Owen_Harris")
    ['braund', 'mr', 'owen', 'harris']
    """
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@dataclass(frozen=True)
class Documents:
    """The different texts of one column."""

    texts: Sequence[str]
    origin: str = ""  # For warnings: the file and the column, if they come after training.

    @cached_property
    def word_counts(self) -> tuple[dict[str, int], csr_matrix]:
        """Each word's number, and a matrix of texts by words. Every fold reads these."""
        numbers: dict[str, int] = {}
        found, ends = [], [0]
        for text in self.texts:
            found += [numbers.setdefault(word, len(numbers)) for word in words_of(text)]
            ends.append(len(found))
        counts = csr_matrix((np.ones(len(found)), found, ends), (len(self.texts), len(numbers)))
        counts.sum_duplicates()
        return numbers, counts


@dataclass(frozen=True)
class RowsWithText:
    """A table's coded rows, if it has free text. In such a column, a value numbers a document.

    New rows bring texts of their own, so these cannot be in the schema as categories are.
    """

    values: np.ndarray
    documents: Mapping[int, Documents]  # By feature.

    ndim = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, values=self.values[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)


def with_documents(values: np.ndarray, documents: Mapping[int, Documents]) -> Any:
    return RowsWithText(values, documents) if documents else values


def values_of(X: Any) -> Any:
    """The matrix of coded rows, without any documents."""
    return X.values if isinstance(X, RowsWithText) else X


def stacked_rows(parts: Sequence[Any]) -> Any:
    """Join blocks of coded rows, each of which has documents of its own."""
    values, documents = np.vstack([*map(values_of, parts)]), {}
    for feature in getattr(parts[0], "documents", ()):
        own = [part.documents[feature].texts for part in parts]
        starts = np.cumsum([0, *map(len, own[:-1])])
        values[:, feature] += starts.repeat([*map(len, parts)])
        documents[feature] = replace(
            parts[0].documents[feature], texts=[text for texts in own for text in texts]
        )
    return with_documents(values, documents)
