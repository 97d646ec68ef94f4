"""`svmtune tune` and `svmtune discover`: read, search, refit, score and write."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmtune.cli import summary
from svmtune.cli.config import (
    check_test_rows,
    choose_method,
    make_plan,
    pick_regression,
    positive_class,
)
from svmtune.cli.files import check_outputs, read_data, with_features
from svmtune.cli.options import Discover, Imaging, Outputs, Searching, TaskName, Tune
from svmtune.cli.summary import Run
from svmtune.cli.terminal import progress_bar
from svmtune.io.encoding import TableEncoding
from svmtune.io.models import settings
from svmtune.io.models.model_file import Record, write_record
from svmtune.io.reading import Dataset, ReadOptions, read_test
from svmtune.io.results import write_results
from svmtune.svm.fitting import NOT_CONVERGED
from svmtune.tuning.assessment import held_out_predictions, nested_scores
from svmtune.tuning.folds import KFolds, Samples, Split
from svmtune.tuning.metrics import rehearse, shown
from svmtune.tuning.recipe import Model
from svmtune.tuning.running import INTERRUPTED
from svmtune.tuning.study import Plan, Study


def run_search(
    source: str,
    reading: ReadOptions,
    imaging: Imaging,
    own: Tune | Discover,
    options: Searching,
    outputs: Outputs,
) -> None:
    """Whatever goes wrong after the search, all that can be is still written and printed."""
    method = choose_method(own, options)
    if reading.test_labels and not outputs.test:
        raise ValueError("--test-labels needs --test.")
    inputs = [source, outputs.test, reading.labels, reading.test_labels]
    check_outputs([outputs.output, outputs.results, outputs.report], inputs)
    if outputs.report:
        from svmtune.report import page

        page.check_available()
    data = read_data(source, reading, imaging)
    is_regression = pick_regression(
        data.y, options.task, options.cv, f"{source} ({data.description})"
    )
    classes = None if is_regression else np.unique(data.y)
    test = None if outputs.test is None else read_test(outputs.test, data.schema, classes, reading)
    if data.schema.images:
        make_plan(data, method.kernel, is_regression, options)  # A bad option should not wait.
        data = with_features(data, imaging, options)

    began = time.perf_counter()
    plan = make_plan(data, method.kernel, is_regression, options)
    outer = _outer_splits(plan, options.outer_cv, classes)
    if test:
        check_test_rows(plan.metrics, test.y, classes)
    troubles: list[BaseException] = []

    def attempt(step: Callable[[], object]) -> None:
        try:
            step()
        except (ValueError, OSError, MemoryError, KeyboardInterrupt) as error:
            troubles.append(error)

    with progress_bar() as show:
        tuning = method.run(plan, show)
        history = tuning.history
        run = Run(
            data,
            test,
            method,
            tuning,
            options.task is TaskName.auto,
            positive_class(options, classes),
        )
        if is_interrupted := history.stop_reason == INTERRUPTED:
            troubles.append(KeyboardInterrupt())
        if outputs.results:
            attempt(partial(write_results, history, outputs.results))
        if outputs.output or test or not is_interrupted:
            show(
                f"fitting all rows at the best, {shown(history.metrics[0], history.best.score)}",
                1,
                1,
            )
            attempt(partial(_refit, run, options))
        run.seconds = time.perf_counter() - began
        if run.model and outputs.output:
            attempt(partial(write_record, _record(run, run.model, options), outputs.output))
        if run.model and test:
            attempt(partial(_score_test, run, run.model, test))
        if outer and not troubles:
            scores = nested_scores(
                plan, outer, lambda each: method.run(each, show), bool(options.calibration)
            )
            attempt(lambda: setattr(run, "outer_scores", [*scores]))
    has_time = not troubles
    attempt(lambda: print((summary.as_json if outputs.json else summary.as_text)(run), flush=True))
    if outputs.report:
        attempt(partial(_write_page, run, outputs.report, has_time=has_time))
    if troubles:
        raise min(troubles, key=lambda trouble: isinstance(trouble, KeyboardInterrupt))


def _outer_splits(plan: Plan, n_folds: int | None, classes: np.ndarray | None) -> list[Split]:
    if n_folds is None:
        return []
    assert isinstance(plan.splitter, KFolds)
    if n_folds > len(plan.samples):
        raise ValueError(f"--outer-cv {n_folds} is more than the {len(plan.samples):,} rows.")
    try:
        splits = replace(plan.splitter, n_folds=n_folds).splits(plan.rows)
        rehearse(plan.metrics, plan.samples, splits, classes)
        for train, _ in splits:
            Study(replace(plan, only=train), train)  # It refuses what a search would.
    except ValueError as error:
        raise ValueError(f"--outer-cv {n_folds} leaves a fold with too little. {error}") from None
    return splits


def _refit(run: Run, options: Searching) -> None:
    model, data = run.tuning.refit(bool(options.calibration)), run.data
    if data.schema.images:
        model = replace(model, transform=partial(data.schema.images, n_jobs=options.n_jobs))
    elif not (model.transform or data.schema.sparse):  # Later files may have gaps to fill.
        model = replace(model, transform=TableEncoding.fit(data.schema, data.X))
    if not model.svm.converged:
        warnings.warn(NOT_CONVERGED, stacklevel=1)
    run.model = model


def _score_test(run: Run, model: Model, test: Dataset) -> None:
    answers = model.answers(Samples(test.X, test.y), np.arange(len(test.y)))
    run.test_predictions = answers.predictions()
    run.test_score = next(iter(run.tuning.study.plan.metrics.values()))(answers)


def _record(run: Run, model: Model, options: Searching) -> Record:
    plan, history = run.tuning.study.plan, run.tuning.history
    recipe, is_regression = run.tuning.study.recipe, plan.recipe.is_regression
    shared: dict[str, Any] = {"tol": recipe.tol} | (
        {} if is_regression else {"class_weight": recipe.class_weight}
    )
    own = run.method.settings | shared | {"cv": options.cv, "scoring": options.scoring}
    own |= {"scale": None if options.scale == "none" else options.scale.value}
    own |= {"time_limit": options.time_limit, "random_state": options.seed}
    own |= {"calibration": options.calibration.value} if options.calibration else {}
    svm = shared | {"kernel": recipe.kernel} | history.svm_params(history.best_index)
    name = run.method.estimator + ("SVR" if is_regression else "SVC")
    return Record(
        name, settings.to_json(own), settings.to_json(svm), run.data.schema, model, history
    )


def _write_page(run: Run, path: str, *, has_time: bool) -> None:
    from svmtune.report.page import write_page

    truth, predictions, rows = None, run.test_predictions, "test rows"
    if run.test and predictions is not None:
        truth = run.test.y
    elif has_time:
        (truth, predictions), rows = held_out_predictions(run.tuning), "held-out rows of the folds"
    is_regression = run.tuning.study.recipe.is_regression
    write_page(
        path, run.tuning.history, summary.lines(run), truth, predictions, rows, is_regression
    )
