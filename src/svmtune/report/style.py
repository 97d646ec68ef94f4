"""What the plots have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.messages import printable
from svmtune.tuning.metrics import shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, ORANGE, GREY, INK = "#2166ac", "#e8590c", "#8c98a4", "#1c2733"
STAR: dict[str, Any] = {"marker": "*", "s": 240, "c": ORANGE, "edgecolors": "white", "zorder": 5}
RELATIVE_FIT = "fit on a subsample, of the best"
_MANY_DOTS = 1000


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """A crowd gets smaller dots, and goes into a vector file as one bitmap, which stays small."""
    are_many = len(x) > _MANY_DOTS
    usual: dict[str, Any] = {"s": 5 if are_many else 14, "linewidths": 0, "rasterized": are_many}
    ax.scatter(x, y, **usual | style)


def score_label(metric: str, score: float) -> str:
    return f"{score:.1%}" if metric == RELATIVE_FIT else shown(metric, score)


def label_scores(axis: Axis, metric: str) -> None:
    axis.set_label_text(
        metric if metric == RELATIVE_FIT else f"CV {printable(metric)}", parse_math=False
    )

    def label(score: float, _: float) -> str:
        ticks = axis.get_majorticklocs()
        are_distinct = len({score_label(metric, tick) for tick in ticks}) == len(ticks)
        return score_label(metric, score) if are_distinct else f"{score:.8g}"

    axis.set_major_formatter(label)


def plain_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e6eaee")
    ax.set_axisbelow(True)


def legend_above(ax: Axes) -> None:
    """Where it hides no data."""
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        borderaxespad=0,
        handletextpad=0.4,
        columnspacing=1.2,
    )
