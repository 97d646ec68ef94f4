"""A regression's errors."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from svmtune.report.style import BLUE, ORANGE, dots, plain_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_residuals(truth: np.ndarray, predictions: np.ndarray, ax: Axes) -> None:
    dots(ax, predictions, truth - predictions, c=BLUE, alpha=0.5)
    ax.axhline(0, color=ORANGE)
    ax.set(xlabel="predicted value", ylabel="true value minus predicted")
    plain_frame(ax)
