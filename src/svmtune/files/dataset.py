"""What reading a data file gives."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix


@dataclass(frozen=True)
class CsvLayout:
    feature_names: tuple[str, ...]  # empty without a header
    target_name: str | None
    target_position: int  # from 0, not counting an index column


@dataclass(frozen=True)
class LibsvmLayout:
    first_index: int  # the index that became column 0


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray | csr_matrix  # float64, all finite
    y: np.ndarray
    description: str  # how the file was understood, for the user to check
    layout: CsvLayout | LibsvmLayout | None = None  # lines a test file up; None for a sample
