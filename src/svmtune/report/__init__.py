"""The report of a fitted search, and plots of it and of a model's errors.

They need the extra `report`.
"""

from svmtune.report.plots import (
    plot_confusion,
    plot_landscape,
    plot_progress,
    plot_residuals,
    plot_rewards,
    write,
)

__all__ = [
    "plot_confusion",
    "plot_landscape",
    "plot_progress",
    "plot_residuals",
    "plot_rewards",
    "write",
]
