"""`svmtune tune` and `svmtune discover`: read, search, refit, score and write."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from svmtune.cli import summary
from svmtune.cli.config import (
    Method,
    check_test_rows,
    configure,
    estimator_params,
    pick_formulation,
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
from svmtune.runtime.threads import Deadline
from svmtune.svm.fitting import NOT_CONVERGED
from svmtune.tuning.config import SearchConfig
from svmtune.tuning.data import CVData
from svmtune.tuning.folds import KFolds, Samples, Split
from svmtune.tuning.metrics import shown
from svmtune.tuning.model import Model, held_out_predictions, refit
from svmtune.tuning.running import Listener, raise_if_aborted


def run_search(
    source: str,
    reading: ReadOptions,
    imaging: Imaging,
    own: Tune | Discover,
    options: Searching,
    outputs: Outputs,
) -> None:
    """Whatever goes wrong after the search, all that can be is still written and printed."""
    method = Method.of(own, options)
    if reading.test_labels and not outputs.test:
        raise ValueError("--test-labels needs --test.")
    inputs = [source, outputs.test, reading.labels, reading.test_labels]
    check_outputs([outputs.output, outputs.results, outputs.report], inputs)
    if outputs.report:
        from svmtune.report import page

        page.check_available()
    data = read_data(source, reading, imaging)
    where = f"{source} ({data.description})"
    formulation = pick_formulation(data.y, options.task, options.cv, where)
    classes = None if formulation.strata(data.y) is None else np.unique(data.y)
    test = None if outputs.test is None else read_test(outputs.test, data.schema, classes, reading)
    if data.schema.images:
        # A bad option should not wait for the features.
        SearchConfig.of(formulation, estimator_params(data, formulation, method, options))
        data = with_features(data, imaging, options)

    began = time.perf_counter()
    params = estimator_params(data, formulation, method, options)
    config, folds = configure(data, formulation, params)
    outer = _outer_splits(config, folds, options.outer_cv)
    if test:
        check_test_rows(config.metrics, test.y, classes)
    troubles: list[BaseException] = []

    def attempt(step: Callable[[], object]) -> None:
        try:
            step()
        except (ValueError, OSError, MemoryError, KeyboardInterrupt) as error:
            troubles.append(error)

    with progress_bar() as show:
        result = method.search(config, folds, show)
        run = Run(data, test, method, params, config, folds, result, options.task is TaskName.auto)
        attempt(partial(raise_if_aborted, result.stop_reason))
        is_aborted = bool(troubles)
        if outputs.results:
            attempt(partial(write_results, result, outputs.results))
        if outputs.output or test or not is_aborted:
            show(
                f"fitting all rows at the best, {shown(result.metrics[0], result.best.score)}",
                1,
                1,
            )
            attempt(partial(_refit, run))
        run.seconds = time.perf_counter() - began
        if run.model and outputs.output:
            attempt(partial(write_record, _record(run, run.model), outputs.output))
        if run.model and test:
            attempt(partial(_score_test, run, run.model, test))
        if outer and not troubles:
            attempt(partial(_score_nested, run, outer, show))
    has_time = not troubles
    attempt(lambda: print((summary.as_json if outputs.json else summary.as_text)(run), flush=True))
    if outputs.report:
        attempt(partial(_write_page, run, outputs.report, has_time=has_time))
    if troubles:
        raise min(troubles, key=lambda trouble: isinstance(trouble, KeyboardInterrupt))


def _outer_splits(config: SearchConfig, data: CVData, n_folds: int | None) -> list[Split]:
    if n_folds is None:
        return []
    assert isinstance(data.splitter, KFolds)
    if n_folds > len(data):
        raise ValueError(f"--outer-cv {n_folds} is more than the {len(data):,} rows.")
    try:
        splits = replace(data.splitter, n_folds=n_folds).splits(data.rows)
        data.subset(data.rows, splits).check(config)
        for train, _ in splits:
            data.subset(train).check(config)
    except ValueError as error:
        raise ValueError(f"--outer-cv {n_folds} leaves a fold with too little. {error}") from None
    return splits


def _refit(run: Run) -> None:
    model, data = refit(run.config, run.folds, run.result), run.data
    if data.schema.images:
        model = replace(model, transform=partial(data.schema.images, n_jobs=model.n_jobs))
    elif not (model.transform or data.schema.sparse):  # Later files may have gaps to fill.
        model = replace(model, transform=TableEncoding.fit(data.schema, data.X))
    if not model.svm.converged:
        warnings.warn(NOT_CONVERGED, stacklevel=1)
    run.model = model


def _score_test(run: Run, model: Model, test: Dataset) -> None:
    predicted = model.predictions(Samples(test.X, test.y), np.arange(len(test.y)))
    run.test_predictions = predicted.values()
    run.test_score = next(iter(run.config.metrics.values()))(predicted)


def _score_nested(run: Run, outer: list[Split], listener: Listener) -> None:
    """A whole search on each outer fold's training rows, scored on the rows that it never saw."""
    scores, limit = [], run.config.deadline
    for train, test in outer:
        config = replace(run.config, deadline=limit and Deadline(limit.seconds))
        result = run.method.search(config, data := run.folds.subset(train), listener)
        raise_if_aborted(result.stop_reason)
        predicted = refit(config, data, result).predictions(run.folds.samples, test)
        scores.append(next(iter(config.metrics.values()))(predicted))
    run.outer_scores = scores


def _record(run: Run, model: Model) -> Record:
    own, svm = map(settings.to_json, (run.params, run.result.svm_params(run.config)))
    name = run.method.estimator + run.config.formulation.estimator
    return Record(name, own, svm, run.data.schema, model, run.result)


def _write_page(run: Run, path: str, *, has_time: bool) -> None:
    from svmtune.report.page import write_page

    truth, predictions, rows = None, run.test_predictions, "test rows"
    if run.test and predictions is not None:
        truth = run.test.y
    elif has_time and run.model:
        held = held_out_predictions(run.config, run.folds, run.result, run.model)
        truth, predictions = held.truth, held.values()
        rows = "held-out rows of the folds"
    has_classes = run.folds.formulation.labels is not None
    write_page(path, run.result, summary.lines(run), truth, predictions, rows, has_classes)
