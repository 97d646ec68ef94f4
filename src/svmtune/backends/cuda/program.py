"""The CUDA source, and the records that the host shares with it."""

import re
from enum import IntEnum
from importlib.resources import files

import numpy as np


def _read(*names: str) -> str:
    folder = files("svmtune.backends.cuda") / "source"
    return "\n".join((folder / f"{name}.cu").read_text() for name in names)


SOLVER = _read("records", "common", "duel", "block", "round", "solve", "readings")
PAIRS = _read("records", "common", "pairs")
# As in the source.
Transform = IntEnum("Transform", "AS_STORED EXP EXP_LESS_ONE POWER TANH", start=0)
Stage = IntEnum("Stage", "NEW UNDER_WAY DONE", start=0)
SCRATCH_COLUMNS, LANES = 8, 32


def _record(struct: str, **inner: np.dtype) -> np.dtype:
    """A pointer becomes a whole number."""
    body = SOLVER.split(f"struct {struct} {{")[1].split("};")[0]
    types = {"double": np.dtype(np.float64), "i64": np.dtype(np.int64), **inner}
    fields = re.findall(r"^ +(?:const )?(\w+)(\*?) (\w+);", body, re.MULTILINE)
    return np.dtype([(name, types["i64" if star else kind]) for kind, star, name in fields])


MATRIX = _record("Matrix")
SOLVE = _record("Solve", Matrix=MATRIX)
