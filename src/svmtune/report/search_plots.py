"""Draws a search: its progress, and the score over the parameters that it varied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from svmtune.report.error_plots import drawable, shortened
from svmtune.report.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RELATIVE_FIT,
    STAR,
    dots,
    label_scores,
    legend_above,
    plain_frame,
    score_label,
)
from svmtune.search.job import Trial, best_trial
from svmtune.tuning.result import SearchResult
from svmtune.workflow.scores import Permutations

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REWARD = "reward (higher is better)"
_MOST_BARS = 15
_FEW = 20  # Up to here, every candidate stays in view.
_PRECEDENCE = {"C": 0, "nu": 0.5, "gamma": 1, "epsilon": 3}  # The kernel's other parameters have 2.
_LOG_RATIO = 8  # Values that span this factor get a logarithmic axis.
_TRIED = {"c": INK, "edgecolors": "white", "linewidths": 0.4, "zorder": 3}
_FAILED = {"c": "#c92a2a", "marker": "x", "linewidths": 1, "zorder": 3}
_MARGIN = 0.04
_MESH = 70
_SHADES = 9
# Cells a side, each of which shades by its best candidate. Where further parameters varied, a
# cell must be wide enough to hold a good setting of those.
_FINE_CELLS, _COARSE_CELLS = 32, 7


def draw_progress(result: SearchResult, ax: Axes) -> None:
    if result.leaderboard:
        timed = [(each["elapsed"], each["reward"]) for each in result.proposals]
        ax.set(xlabel="seconds of exploring", ylabel=_REWARD)
    else:
        trials = _with_relative_fit(result.first_trials) if result.first_trials else result.trials
        timed = [(trial.elapsed, trial.score) for trial in trials]
        ax.set_xlabel("seconds of searching")
        label_scores(ax.yaxis, RELATIVE_FIT if result.first_trials else result.metrics[0])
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


def _with_relative_fit(trials: list[Trial]) -> list[Trial]:
    """Coarse scores are losses in units of their own, so each becomes the least over itself."""
    if not (least := -best_trial(trials).score) >= 0:  # An older search followed the metric itself.
        return trials
    return [
        each
        if each.failure
        else replace(each, scores=np.array([[least / -each.score if each.score else 1.0]]))
        for each in trials
    ]


def draw_sizes(result: SearchResult, ax: Axes) -> None:
    sizes, scores = np.array(result.sizes).T
    ax.plot(sizes, scores, "o-", color=BLUE, label="at this size")
    ax.scatter(result.best.n_support, result.best.score, label="chosen", clip_on=False, **STAR)
    ax.set(xlabel="support vectors", xscale="log")
    ax.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
    ax.minorticks_off()
    label_scores(ax.yaxis, result.metrics[0])
    plain_frame(ax)
    legend_above(ax)


def draw_permutations(found: Permutations, ax: Axes) -> None:
    ax.hist(found.scores, bins="sturges", color=GREY, label="shuffled target")
    ax.axvline(found.score, color=ORANGE, lw=2, label="true target")
    ax.set_ylabel("shuffles")
    ax.locator_params("x", nbins=5)
    ax.locator_params("y", integer=True)
    label_scores(ax.xaxis, found.metric)
    plain_frame(ax)
    legend_above(ax)


def draw_rewards(result: SearchResult, ax: Axes) -> None:
    batches = defaultdict(list)
    for each in result.proposals:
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


def draw_importances(shares: Mapping[str, float], ax: Axes) -> None:
    leading = [*shares.items()][:_MOST_BARS]
    names, values = zip(*([each for each in leading if each[1]] or leading), strict=True)
    draw_bars(ax, names, [100 * value for value in values])
    ax.set_xlabel("share of the importance, %")


def draw_bars(
    ax: Axes, names: Sequence[str], lengths: Sequence[float], least_room: int = 1
) -> None:
    """The axis has room for at least `least_room` bars, so that a single one is no block."""
    labels, families = drawable([*map(shortened, names)])
    ax.barh(range(len(names)), lengths, color=BLUE)
    ax.set_yticks(range(len(names)), labels, parse_math=False, fontfamily=families)
    ax.locator_params("x", nbins=5 if least_room == 1 else 2)
    ax.set_ylim(max(len(names), least_room) - 0.4, -0.6)
    plain_frame(ax)


def _say_empty(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[])
    ax.text(0.5, 0.5, "No formula was scored.", ha="center", transform=ax.transAxes)


@dataclass(frozen=True)
class _Parameter:
    """One parameter's value in each trial."""

    name: str
    values: np.ndarray

    @classmethod
    def of(cls, result: SearchResult, name: str) -> _Parameter:
        return cls(name, np.array([trial.params[name] for trial in result.trials], float))

    @property
    def scale(self) -> str:
        is_wide = 0 < self.values.min() * _LOG_RATIO <= self.values.max()
        return "log" if is_wide and self.name not in ("coef0", "degree", "nu") else "linear"

    @property
    def positions(self) -> np.ndarray:
        """From 0 to 1 along the axis."""
        along = np.log(self.values) if self.scale == "log" else self.values
        return (along - along.min()) / np.ptp(along)

    def at(self, positions: np.ndarray) -> np.ndarray:
        low, high = self.values.min(), self.values.max()
        if self.scale == "log":
            return low * (high / low) ** positions
        return low + (high - low) * positions


def like_the_best(result: SearchResult) -> SearchResult:
    """The trials that share the winner's kernel and its other choices that are no numbers."""

    def choices(trial: Trial) -> dict[str, object]:
        return {name: v for name, v in trial.params.items() if not isinstance(v, Real)}

    trials, first = (
        [trial for trial in each if choices(trial) == choices(result.best)]
        for each in (result.trials, result.first_trials)
    )
    # Only the swarms' trials span the ranges. The winner takes the best of their scores. A learned
    # kernel has no swarm: the first stage scores it once, and the last one moves its C.
    if len(first) > 1:
        first = _with_relative_fit(first)
        trials = [*first, replace(best_trial(first), params=result.best.params)]
        metrics = [RELATIVE_FIT]
        return replace(
            result, trials=trials, first_trials=[], best_index=len(first), metrics=metrics
        )
    return replace(result, trials=trials, first_trials=[], best_index=trials.index(result.best))


def varied(result: SearchResult) -> list[str]:
    """The numbers that every candidate has, and that varied. The first two are the plot's axes."""
    names = sorted(result.best.params, key=lambda name: (_PRECEDENCE.get(name, 2), name))
    names = [n for n in names if all(isinstance(t.params.get(n), Real) for t in result.trials)]
    return [name for name in names if np.ptp(_Parameter.of(result, name).values) > 0]


def draw_landscape(result: SearchResult, ax: Axes) -> None:
    names = varied(result := like_the_best(result)) or ["C" if "C" in result.best.params else "nu"]
    scores = np.array([trial.score for trial in result.trials])
    is_scored = np.isfinite(scores)
    # A failure is drawn at the worst score, so that no good shade spreads over it.
    scores = np.where(is_scored, scores, scores[is_scored].min())
    across = _Parameter.of(result, names[0])
    ax.set(xlabel=across.name, xscale=across.scale)
    if len(names) == 1:
        x, y = across.values, scores
        order = np.flatnonzero(is_scored)[np.argsort(x[is_scored])]
        ax.plot(x[order], y[order], color=BLUE)
        label_scores(ax.yaxis, result.metrics[0])
        plain_frame(ax)
    else:
        up = _Parameter.of(result, names[1])
        x, y = across.values, up.values
        ax.set(ylabel=up.name, yscale=up.scale)
        if up.name == "degree":
            ax.locator_params("y", integer=True)
        n_cells = _FINE_CELLS if len(names) == 2 else _COARSE_CELLS
        _shade(ax, across, up, scores, n_cells, result.metrics[0])
    dots(ax, x[is_scored], y[is_scored], label="tried", **_TRIED)
    if not is_scored.all():
        dots(ax, x[~is_scored], y[~is_scored], label="failed", **_FAILED)
    ax.scatter(x[result.best_index], y[result.best_index], label="chosen", clip_on=False, **STAR)
    legend_above(ax)


def _shade(
    ax: Axes, across: _Parameter, up: _Parameter, scores: np.ndarray, n_cells: int, metric: str
) -> None:
    from matplotlib import colormaps
    from scipy.interpolate import RBFInterpolator

    points = np.column_stack([across.positions, up.positions])
    best_first = np.argsort(-scores, kind="stable")
    _, firsts = np.unique(np.rint(points[best_first] * (n_cells - 1)), axis=0, return_index=True)
    points, scores = points[best_first[firsts]], scores[best_first[firsts]]
    # Shades go by rank, since the good scores lie close together and the bad ones far below.
    quantiles = np.quantile(scores, np.linspace(0, 1, _SHADES + 1), method="nearest")
    levels = {
        score_label(metric, score): score for score in quantiles
    }  # No two that read the same.
    if len(levels) == 1:
        ax.set_facecolor("#e3eef8")
        return
    edges = np.arange(len(levels))
    ranks = np.interp(scores, [*levels.values()], edges)
    # A linear basis hardly overshoots, and copes with points that all lie on one line.
    surface = RBFInterpolator(points, ranks, kernel="linear", smoothing=0.01)
    steps = np.linspace(-_MARGIN, 1 + _MARGIN, _MESH)
    mesh = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    heights = surface(mesh).clip(0, edges[-1]).reshape(_MESH, _MESH)
    colours = colormaps["GnBu"](np.linspace(0.05, 0.9, len(levels) - 1))
    bands = ax.contourf(across.at(steps), up.at(steps), heights, levels=edges, colors=colours)
    bar = ax.figure.colorbar(bands, ax=ax, pad=0.03)
    label_scores(bar.ax.yaxis, metric)
    bar.set_ticks(edges.tolist(), labels=[*levels])
