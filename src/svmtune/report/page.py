"""The report: one HTML file with no script, which loads nothing else."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from svmtune.data.writing import PathLike, atomic_write
from svmtune.kernels.learned import LearnedKernel
from svmtune.messages import amount, counted, errors_naming, import_extra, printable
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions, are_labels
from svmtune.report.curve_plots import (
    curves_of,
    draw_calibration,
    draw_precision_recall,
    draw_roc,
    reliability,
)
from svmtune.report.error_plots import Confusion, draw_residuals, per_class, per_target, shortened
from svmtune.report.map_plots import column_maps, draw_map
from svmtune.report.search_plots import (
    draw_importances,
    draw_landscape,
    draw_permutations,
    draw_progress,
    draw_rewards,
    draw_sizes,
    like_the_best,
    varied,
)
from svmtune.report.style import INK
from svmtune.report.summary import Summary, column_name, importances_of
from svmtune.tuning.metrics import shown
from svmtune.tuning.result import SearchResult
from svmtune.workflow.scores import GivenScore, Permutations, RowScore, Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES = (5.0, 3.5)  # Small, so that the lettering can be read on a phone.
_MAP_INCHES = (3.4, 2.3)
_MOST_RESIDUAL_PLOTS = 6
_MEANINGS = {
    "Expected": "expected on new rows",
    "Test": "on the {:,} test rows",
    "Nested": "by nested cross-validation",
    "CV": "by cross-validation",
}
_STYLE = {
    "svg.hashsalt": "svmtune",
    "axes.edgecolor": "#b8c2cc",
    "axes.labelcolor": INK,
    "text.color": INK,
    "xtick.color": "#56636f",
    "ytick.color": "#56636f",
}


def check_available() -> None:
    """Find out before the search whether the page can be drawn."""
    with errors_naming("HTML report"):
        for module in ("jinja2", "matplotlib"):
            import_extra(module, "jinja2 matplotlib")


class Card(NamedTuple):
    """One large figure at the top of the page."""

    metric: str
    value: str
    meaning: str
    note: str = ""


def cards_of(
    result: SearchResult | None, tests: Sequence[RowScore], fallback: Score | None = None
) -> list[Card]:
    """The expected score or else the `fallback`, any test score, and their baseline."""
    first = (GivenScore.expected_of(result) if result else None) or fallback
    scores: list[Score] = [*filter(None, [first]), *tests[:1]]
    cards = [
        Card(
            each.metric,
            shown(each.metric, each.value),
            _MEANINGS[each.kind].format(each.n_rows),
            each.interval_text,
        )
        for each in scores
    ]
    metric = scores[0].metric
    if math.isfinite(baseline := result.summary.baseline if result else tests[0].baseline):
        cards.append(
            Card(
                metric,
                shown(metric, baseline),
                "of the baseline" + " on the training rows" * bool(result and tests),
                "which gives every row the same answer",
            )
        )
    return cards


@dataclass(frozen=True)
class Page:
    """What the report shows."""

    summary: Summary
    cards: Sequence[Card]
    provenance: Mapping[str, str]
    model: Model | None
    result: SearchResult | None = None
    predicted: Predictions | None = None
    predicted_are: str = "test rows"
    positive: Any = None  # The class, of two, that the curves are about.
    rows: Any = None  # As the model takes them, to draw its learned maps through.
    permutations: Permutations | None = None


def write_page(path: PathLike, page: Page) -> None:
    check_available()
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("svmtune.report", "."),
        autoescape=True,
        finalize=lambda value: printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "score": lambda score, metric: shown(metric, score),
        "counted": counted,
        "shortened": shortened,
        "amount": amount,
    }
    facts = {"bars": None} | vars(page) | (_search_facts(page.result) if page.result else {})
    model, maps = page.model, None
    if model and page.rows is not None:
        maps = column_maps(model, page.rows, partial(column_name, model.schema))
    facts |= {"importances": importances_of(model), "maps": maps}
    facts["is_learned"] = bool(model and isinstance(model.svms[0].kernel, LearnedKernel))
    # The cards show the others.
    facts["outcome"] = [
        line
        for line in page.summary.scores
        if line[0] not in ("Expected", "Baseline")
        and not any(card.value in line[1] and card.note in line[1] for card in page.cards)
    ] + page.summary.outcome
    if facts["importances"]:
        facts["bars"] = _picture(draw_importances, facts["importances"])
    if maps:
        facts["map_plots"] = [
            (each, _picture(draw_map, each, maps.top, inches=_MAP_INCHES)) for each in maps.plots
        ]
    if page.permutations:
        facts["shuffles"] = _picture(draw_permutations, page.permutations)
    if model and page.predicted and page.predicted.truth.ndim > 1:
        facts |= _target_facts(page.predicted, model.schema.target_names(model.n_targets))
    elif page.predicted:
        facts |= _error_facts(page.predicted, page.positive)
    text = templates.get_template("page.html.jinja").render(facts)
    with atomic_write(path) as file:
        file.write(text.encode())


def _search_facts(result: SearchResult) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if result.sizes:
        facts["sizes"] = _picture(draw_sizes, result)
        if not result.first_trials:  # The other trials are the winner's, cut to size.
            return facts
    facts["progress"] = _picture(draw_progress, result)
    if result.leaderboard:
        return facts | {"rewards": _picture(draw_rewards, result)}
    drawn = like_the_best(result)
    facts |= {"landscape": _picture(draw_landscape, drawn), "varied": varied(drawn)}
    return facts | {"drawn": drawn.trials, "is_coarse": drawn.metrics != result.metrics}


def _target_facts(predicted: Predictions, names: Sequence[str]) -> dict[str, Any]:
    truth, values = predicted.truth, predicted.values()
    drawn = [] if are_labels(truth) else names[:_MOST_RESIDUAL_PLOTS]
    plots = [(n, _picture(draw_residuals, truth[:, k], values[:, k])) for k, n in enumerate(drawn)]
    return {
        "n_predicted": len(truth),
        "per_target": per_target(truth, values, names),
        "plots": plots,
    }


def _error_facts(predicted: Predictions, positive: Any) -> dict[str, Any]:
    truth, values = predicted.truth, predicted.values()
    facts: dict[str, Any] = {"n_predicted": len(truth)}
    if predicted.classes is None:
        return facts | {"residuals": _picture(draw_residuals, truth, values)}
    facts |= {"confusion": Confusion.of(truth, values), "per_class": per_class(truth, values)}
    if curves := curves_of(predicted, positive):
        facts |= {"curves": curves, "roc": _picture(draw_roc, curves)}
        facts["precision_recall"] = _picture(draw_precision_recall, curves)
    if predicted.has_probabilities:
        facts["calibration"] = _picture(draw_calibration, *reliability(predicted, positive))
    return facts


def _picture(draw: Callable[..., None], *data: Any, inches: tuple[float, float] = _INCHES) -> str:
    """As a data address. Without pyplot or the user's style, no display and no TeX is needed."""
    from matplotlib import style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=inches, layout="constrained")
        ax: Axes = figure.subplots()
        draw(*data, ax)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
