"""The public page and plots: each checks its input, and has it drawn."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.data.writing import PathLike
from svmtune.messages import errors_naming, import_extra
from svmtune.report.error_plots import Confusion, draw_confusion, draw_residuals
from svmtune.report.page import check_available, write_page
from svmtune.report.search_plots import draw_landscape, draw_progress, draw_rewards
from svmtune.tuning.result import SearchResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_MOST_CLASSES = 3000  # The picture is a dense square.


def write(model: Any, path: PathLike, X_test: Any = None, y_test: ArrayLike | None = None) -> Path:
    """Write the command's report: one HTML file, which loads nothing else.

    Parameters
    ----------
    model : TunedSVC, TunedSVR, TunedOneClassSVM, KernelSearchSVC or KernelSearchSVR
        Fitted, or loaded from a file.
    path : path
        Where it goes.
    X_test, y_test : array or data frame, optional
        Rows that the search never saw, and their targets. The page then has their score and their
        errors, and the learned maps are drawn through them. Without them, the errors are those of
        the folds' held-out rows, which a loaded model lacks.

    Returns
    -------
    pathlib.Path
        The file.
    """
    _result_of(model)
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    check_available()
    write_page(path, model._page(X_test, y_test))
    return Path(path)


def plot_landscape(search: Any, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated score over C and gamma, with the candidates that were tried.

    The axes are the first two parameters that varied, in the order C, nu, gamma, the kernel's
    others, epsilon. If more varied, the shading follows the best candidates near each spot. If one
    did, as for a learned kernel, the plot is a curve. It holds the candidates with the winner's
    kernel and other choices.

    Parameters
    ----------
    search : TunedSVC or TunedSVR
        Fitted, or loaded from a file.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = _result_of(search)
    if result.leaderboard:
        raise ValueError(
            "A formula search has no landscape, since its candidates are different kernels. Use "
            "plot_rewards, or fit a TunedSVC or TunedSVR with kernel=search.best_kernel_."
        )
    draw_landscape(result, ax := _axes(ax))
    return ax


def plot_progress(search: Any, ax: Axes | None = None) -> Axes:
    """Plot the best score so far against the seconds of searching.

    Parameters
    ----------
    search : TunedSVC, TunedSVR, KernelSearchSVC or KernelSearchSVR
        Fitted, or loaded from a file. A formula search shows the rewards of its proposals.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    draw_progress(_result_of(search), ax := _axes(ax))
    return ax


def plot_rewards(search: Any, ax: Axes | None = None) -> Axes:
    """Plot the median and the best reward of each batch of formulas that the controller drew.

    Parameters
    ----------
    search : KernelSearchSVC or KernelSearchSVR
        Fitted, or loaded from a file.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = _result_of(search)
    if not result.leaderboard:
        raise ValueError(
            f"Only a formula search has rewards. For a {type(search).__name__}, use plot_progress."
        )
    draw_rewards(result, ax := _axes(ax))
    return ax


def plot_confusion(y_true: ArrayLike, y_pred: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot how often each true class (a row) was predicted as each class (a column).

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        Numbers or text. A label may be in only one of the two.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    confusion = Confusion.of(*_paired(y_true, y_pred, object))
    if len(confusion.labels) > _MOST_CLASSES:
        raise ValueError(
            f"There are {len(confusion.labels):,} different labels, and the plot holds at most "
            f"{_MOST_CLASSES:,}. For regression, use plot_residuals."
        )
    draw_confusion(confusion, ax := _axes(ax))
    return ax


def plot_residuals(y_true: ArrayLike, y_pred: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot each row's error, `y_true - y_pred`, against its prediction.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        Finite numbers.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    truth, predictions = _paired(y_true, y_pred, float)
    draw_residuals(truth, predictions, ax := _axes(ax))
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    with errors_naming("Matplotlib plot"):
        pyplot = import_extra("matplotlib.pyplot", "matplotlib")
    return pyplot.subplots(layout="constrained")[1]


def _result_of(search: Any) -> SearchResult:
    if isinstance(result := getattr(search, "_result", None), SearchResult):
        return result
    if isinstance(search, type) or not hasattr(search, "_adopt_model"):
        raise TypeError(
            "search must be a fitted TunedSVC, TunedSVR, KernelSearchSVC or KernelSearchSVR; got "
            f"an object of type {type(search).__name__}."
        )
    from sklearn.exceptions import NotFittedError

    raise NotFittedError(f"This {type(search).__name__} has no results yet. Call fit first.")


def _paired(y_true: ArrayLike, y_pred: ArrayLike, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    truth, predictions = _column("y_true", y_true, dtype), _column("y_pred", y_pred, dtype)
    if len(truth) != len(predictions):
        raise ValueError(f"y_true has {len(truth):,} rows, but y_pred has {len(predictions):,}.")
    return truth, predictions


def _column(name: str, values: ArrayLike, dtype: type) -> np.ndarray:
    try:
        column: np.ndarray = np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers. For classes, use plot_confusion.") from error
    if not column.ndim or not column.size or column.size != len(column):
        raise ValueError(f"{name} must have one value for each row; its shape is {column.shape}.")
    column = column.ravel()
    if not all(np.isfinite(value) for value in set(column.tolist()) if isinstance(value, float)):
        raise ValueError(f"{name} holds NaN or infinity.")
    return column
