"""How a search improved as it went."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from svmtune.report.style import BLUE, GREY, ORANGE, dots, label_scores, legend_above, plain_frame
from svmtune.tuning.history import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REWARD = "reward (higher is better)"
_FEW = 20  # Up to here, every candidate stays in view.


def draw_progress(history: History, ax: Axes) -> None:
    if history.leaderboard:
        timed = [(each["elapsed"], each["reward"]) for each in history.proposals]
        ax.set(xlabel="seconds of exploring", ylabel=_REWARD)
    else:
        timed = [(trial.elapsed, trial.score) for trial in history.trials]
        ax.set_xlabel("seconds of searching")
        label_scores(ax.yaxis, history.metrics[0])
    plain_frame(ax)
    if not (scored := sorted(each for each in timed if each[1] not in (None, -np.inf))):
        _say_empty(ax)
        return
    seconds, scores = np.array(scored).T
    best = np.maximum.accumulate(scores)
    dots(ax, seconds, scores, c=GREY, alpha=0.6, label="candidate")
    records = np.flatnonzero(np.diff(best, prepend=-np.inf))
    corners = [*records, len(best) - 1]
    ax.step(seconds[corners], best[corners], where="post", color=BLUE, lw=2, label="best so far")
    ax.plot(seconds[records[-1]], best[-1], "o", color=ORANGE, label="highest")
    # The worst candidates would flatten the curve, so the view holds the better half.
    if len(scores) > _FEW and (span := best[-1] - np.median(scores)) > 0:
        ax.set_ylim(best[-1] - 1.1 * span, best[-1] + 0.1 * span)
    legend_above(ax)


def draw_rewards(history: History, ax: Axes) -> None:
    batches = defaultdict(list)
    for each in history.proposals:
        if each["reward"] is not None:
            batches[each["batch"] + 1].append(each["reward"])
    ax.set(xlabel="batch of formulas", ylabel=_REWARD)
    plain_frame(ax)
    if not batches:
        _say_empty(ax)
        return
    for summarise, colour, label in ((np.max, ORANGE, "best"), (np.median, BLUE, "median")):
        rewards = [summarise(batch) for batch in batches.values()]
        ax.plot([*batches], rewards, "o-", ms=3.5, color=colour, label=f"{label} of the batch")
    ax.set_xlim(0.5, max(batches) + 0.5)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    legend_above(ax)


def _say_empty(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[])
    ax.text(0.5, 0.5, "No formula was scored.", ha="center", transform=ax.transAxes)
