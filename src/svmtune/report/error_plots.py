"""Draws a model's errors: which classes were confused, or a regression's residuals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.data.values import cell_text
from svmtune.messages import amount, printable
from svmtune.model.predictions import are_labels
from svmtune.report.style import BLUE, ORANGE, dots, plain_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST = 24
_MOST_NUMBERED = 15  # With more classes, the counts do not fit in their cells.
_MOST_TICKS = 25


def shortened(label: str) -> str:
    """Both ends stay, since long labels often differ in only one of them."""
    text, half = printable(label), _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}"


def drawable(texts: list[str]) -> tuple[list[str], list[str]]:
    """The texts, and the font families that draw them. What no font has is spelled as an escape."""
    from matplotlib import font_manager, rcParams

    families = [*rcParams["font.family"]]
    missing = {char for text in texts for char in text if not char.isascii()}
    fallbacks = [
        font.name
        for font in font_manager.fontManager.ttflist
        # Last Resort fonts claim every character, and draw a box for it.
        if (font.style, font.weight) == ("normal", 400) and "Last" not in font.name
    ]
    for family in dict.fromkeys([*families, *sorted(fallbacks)]):
        if not missing:
            break
        try:
            font = font_manager.get_font(
                font_manager.findfont(font_manager.FontProperties(family=[family]))
            )
        except (OSError, RuntimeError):  # A damaged font, or one of bitmaps only.
            continue
        if found := {char for char in missing if font.get_char_index(ord(char))}:
            missing -= found
            families += [family] * (family not in families)
    escapes = {ord(char): ascii(char)[1:-1] for char in missing}
    return [text.translate(escapes) for text in texts], families


@dataclass(frozen=True)
class Confusion:
    """Only the pairs that occur are kept, since there may be thousands of classes."""

    labels: list[str]
    pairs: Counter[tuple[int, int]]  # By the positions of the true label and the predicted one.

    @classmethod
    def of(cls, truth: np.ndarray, predictions: np.ndarray) -> Confusion:
        pairs = Counter(zip(truth.tolist(), predictions.tolist(), strict=True))
        labels = sorted({label for pair in pairs for label in pair}, key=_numbers_first)
        place = {label: position for position, label in enumerate(labels)}
        return cls(
            [label if isinstance(label, str) else cell_text(label) for label in labels],
            Counter({(place[true], place[said]): n for (true, said), n in pairs.items()}),
        )

    @property
    def counts(self) -> np.ndarray:
        counts = np.zeros((len(self.labels),) * 2, int)
        for pair, count in self.pairs.items():
            counts[pair] = count
        return counts

    @property
    def shares(self) -> np.ndarray:
        """Of each true class, so that a rare one shows as clearly as a common one."""
        counts = self.counts
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    @property
    def mistakes(self) -> list[tuple[str, str, int]]:
        """(true label, predicted label, rows), the commonest first."""
        return [
            (self.labels[true], self.labels[said], count)
            for (true, said), count in self.pairs.most_common()
            if true != said
        ]


def per_class(truth: np.ndarray, predictions: np.ndarray) -> list[dict[str, Any]]:
    """Each true class's figures. One that is never predicted has no precision."""
    rows, guesses = Counter(truth.tolist()), Counter(predictions.tolist())
    hits = Counter(truth[truth == predictions].tolist())
    return [
        {
            "label": label,
            "n_rows": rows[label],
            "n_found": hits[label],
            "recall": hits[label] / rows[label],
            "precision": hits[label] / guesses[label] if guesses[label] else None,
            "f1": 2 * hits[label] / (rows[label] + guesses[label]),
        }
        for label in sorted(rows, key=_numbers_first)
    ]


def per_target(
    truth: np.ndarray, predictions: np.ndarray, names: Sequence[str]
) -> list[dict[str, Any]]:
    """The figures of each label's rows, or of each measurement."""
    rows = []
    for name, true, said in zip(names, truth.T, predictions.T, strict=True):
        if are_labels(truth):
            n_rows, n_said, n_found = (int(each.sum()) for each in (true, said, true * said))
            own = {
                "n_rows": n_rows,
                "recall": n_found / n_rows if n_rows else None,
                "precision": n_found / n_said if n_said else None,
                "f1": 2 * n_found / max(n_rows + n_said, 1),
            }
        else:
            errors = np.abs(true - said)
            r2 = float(1 - np.mean(errors**2) / true.var()) if true.var() else np.nan
            own = {"r2": r2, "mean_absolute_error": float(errors.mean())}
        rows.append({"target": name, **own})
    return rows


def draw_confusion(confusion: Confusion, ax: Axes) -> None:
    shares, n_classes = confusion.shares, len(confusion.labels)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="share of the true class", format="{x:.0%}")
    ticks = range(0, n_classes, -(-n_classes // _MOST_TICKS))
    names, families = drawable([shortened(confusion.labels[tick]) for tick in ticks])
    as_text: dict[str, Any] = {"fontfamily": families, "parse_math": False, "usetex": False}
    ax.set_xticks(ticks, names, rotation=90 * (max(map(len, names)) > 2), **as_text)
    ax.set_yticks(ticks, names, **as_text)
    ax.set(xlabel="predicted class", ylabel="true class")
    ax.grid(visible=False)
    if n_classes <= _MOST_NUMBERED:
        for (row, column), count in confusion.pairs.items():
            colour = "white" if shares[row, column] > 0.6 else "black"
            ax.text(column, row, str(count), ha="center", va="center", color=colour, size="small")


def _numbers_first(label: Any) -> tuple[bool, Any]:
    return (False, label) if isinstance(label, Real) else (True, str(label))


def draw_residuals(truth: np.ndarray, predictions: np.ndarray, ax: Axes) -> None:
    dots(ax, predictions, truth - predictions, c=BLUE, alpha=0.5)
    ax.axhline(0, color=ORANGE)
    ax.set(xlabel="predicted value", ylabel="true value minus predicted")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda value, _: amount(value, 6))
    ax.locator_params("x", nbins=5)
    plain_frame(ax)
