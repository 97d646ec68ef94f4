"""What reading a data file gives."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from svmtune.files.data.schema import Schema


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray | csr_matrix  # float64; text as category codes, gaps as NaN; or images
    y: np.ndarray
    schema: Schema
    description: str  # how the file was understood, for the user to check
    groups: np.ndarray | None = None
