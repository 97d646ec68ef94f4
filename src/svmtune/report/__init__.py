"""Matplotlib plots of a search and of a model's errors. They need the extra `report`."""

from svmtune.report.plots import (
    plot_confusion,
    plot_landscape,
    plot_progress,
    plot_residuals,
    plot_rewards,
)

__all__ = ["plot_confusion", "plot_landscape", "plot_progress", "plot_residuals", "plot_rewards"]
