"""The report: one HTML file with no script, which loads nothing else."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.io.values import counted, errors_naming, import_extra, printable
from svmtune.io.writing import PathLike, atomic_write
from svmtune.report.error_plots import Confusion, draw_residuals, shortened
from svmtune.report.search_plots import draw_landscape, draw_progress, draw_rewards, varied
from svmtune.report.style import INK
from svmtune.tuning.metrics import shown
from svmtune.tuning.result import SearchResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES = (5.0, 3.5)  # Small, so that the lettering can be read on a phone.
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
            import_extra(module, "report")


def write_page(
    path: PathLike,
    result: SearchResult,
    summary: Mapping[str, str],
    truth: np.ndarray | None,
    predictions: np.ndarray | None,
    predictions_are: str,
    has_classes: bool,
) -> None:
    """`predictions_are` names the rows that were predicted, such as "test rows"."""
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
        "score": partial(shown, result.metrics[0]),
        "counted": counted,
        "shortened": shortened,
    }
    facts = _search_facts(result)
    if truth is not None and predictions is not None:
        facts |= _error_facts(truth, predictions, has_classes)
    page = templates.get_template("page.html.jinja").render(
        facts, result=result, summary=summary, predictions_are=predictions_are
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _search_facts(result: SearchResult) -> dict[str, Any]:
    facts: dict[str, Any] = {"progress": _picture(draw_progress, result)}
    if result.leaderboard:
        return facts | {"rewards": _picture(draw_rewards, result)}
    return facts | {"landscape": _picture(draw_landscape, result), "varied": varied(result)}


def _error_facts(truth: np.ndarray, predictions: np.ndarray, has_classes: bool) -> dict[str, Any]:
    if has_classes:
        return {"n_predicted": len(truth), "confusion": Confusion.of(truth, predictions)}
    return {
        "n_predicted": len(truth),
        "residuals": _picture(draw_residuals, truth, predictions),
        "median_error": float(np.median(np.abs(truth - predictions))),
    }


def _picture(draw: Callable[..., None], *data: Any) -> str:
    """As a data address. Without pyplot or the user's style, no display and no TeX is needed."""
    from matplotlib import style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=_INCHES, layout="constrained")
        ax: Axes = figure.subplots()
        draw(*data, ax)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
