"""`svmtune tune` and `svmtune discover`: read the files, run the workflow, write the results."""

import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from svmtune import __version__
from svmtune.cli.files import check_outputs, read_data, with_features
from svmtune.cli.options import Discover, Imaging, Outputs, Searching, TaskName, Tune, as_flags
from svmtune.cli.predict import warns_of_far_rows
from svmtune.cli.settings import search_name, search_settings, with_classes, with_time
from svmtune.cli.summary import Run, as_text, facts, summary
from svmtune.cli.task import samples_of, with_task
from svmtune.cli.terminal import progress_bar
from svmtune.data.folds import Split
from svmtune.data.output import check_format
from svmtune.data.reading import read_test
from svmtune.data.samples import Samples
from svmtune.data.schema import Dataset, Schema
from svmtune.data.table import ReadOptions
from svmtune.model.model import Model
from svmtune.report import page
from svmtune.report.lines import as_json, counts_of, is_lopsided, rarest
from svmtune.report.tables import write_out_of_fold, write_results
from svmtune.store.model_file import write_record
from svmtune.store.record import Record
from svmtune.store.settings import settings_to_json
from svmtune.svm.fitting import NOT_CONVERGED
from svmtune.svm.formulation import Classification, Formulation
from svmtune.svm.variants import OneClass
from svmtune.tuning.progress import Listener
from svmtune.tuning.result import SearchResult
from svmtune.tuning.stopping import TIME_LIMIT, is_aborted
from svmtune.workflow import nested
from svmtune.workflow.permutations import check_permutations, permutation_test
from svmtune.workflow.plan import check_settings, checked, prepare
from svmtune.workflow.run import Workflow
from svmtune.workflow.scores import RowScore, check_rows

_OUTER_FOLDS = 5  # For --permutations, without --outer-cv.


class _Troubles(list[BaseException]):
    """What went wrong after the search. None of it keeps the other results from being written."""

    def attempt(self, step: Callable[..., object], *args: object) -> None:
        try:
            step(*args)
        except (ValueError, OSError, MemoryError, KeyboardInterrupt) as error:
            self.append(error)

    @property
    def has_interrupt(self) -> bool:
        return any(isinstance(each, KeyboardInterrupt) for each in self)

    def raise_first(self) -> None:
        """An error says more than Ctrl-C does, so it comes first."""
        if self:
            raise min(self, key=lambda trouble: isinstance(trouble, KeyboardInterrupt))


def run_search(
    source: str,
    reading: ReadOptions,
    imaging: Imaging,
    method: Tune | Discover,
    options: Searching,
    outputs: Outputs,
) -> None:
    settings = search_settings(method, options, outputs)
    _check_paths(source, reading, outputs)
    provenance = {"data": _name(source)}
    if outputs.test:
        provenance["test_data"] = _name(outputs.test)
    provenance["options"] = as_flags(reading, imaging, method, options)
    provenance |= {"seed": str(options.seed), "version": f"svmtune {__version__}"}
    data, task = _read(source, reading, imaging, options, outputs)
    data = replace(data, schema=replace(data.schema, provenance=provenance))
    classes = _classes(data, task)
    rarest_class = None if classes is None else rarest(counts_of(data.y))
    settings = with_classes(settings, options, classes, -1 if task is OneClass else rarest_class)
    settings = with_time(settings, options, data.schema)
    samples = samples_of(data, task)
    if not data.schema.images:  # The test rows are read as the cleaned model takes them.
        samples = checked(samples, settings, task)
    test = _read_test(outputs.test, samples.schema, classes, reading) if outputs.test else None
    if data.schema.images:
        check_settings(samples, settings, task)  # It should not wait for the features.
        data = with_features(data, imaging, options)
        samples = samples_of(data, task)

    began = time.perf_counter()
    plan = prepare(samples, settings, task)
    if options.permutations:
        check_permutations(plan, options.permutations)
    n_outer = options.outer_cv or (options.permutations and _OUTER_FOLDS)
    outer = nested.outer_splits(plan, n_outer, "outer_cv") if n_outer else []
    if test:
        check_rows(plan.metrics, Samples(test.X, test.y, test.weights), classes, "test")

    troubles = _Troubles()
    with progress_bar() as bar:
        run = Run(
            data=data,
            test=test,
            workflow=Workflow(plan, bar),
            search_name=search_name(method, settings),
            task_was_picked=options.task is TaskName.auto,
        )
        _fit(run, outputs, troubles)
        run.seconds = time.perf_counter() - began
        if run.model and outputs.output:
            troubles.attempt(write_record, _record(run, run.model), outputs.output)
        if run.model and test:
            troubles.attempt(_score_test, run, run.model, test)
        is_stopped = is_aborted(run.result.stop_reason) or troubles.has_interrupt
        if run.model and not is_stopped and _wants_out_of_fold(run, outputs):
            if not run.workflow.has_margins:
                bar("predicting the held-out rows", 1, 1)
            troubles.attempt(_predict_out_of_fold, run, outputs.out_of_fold)
        if outer and not troubles:
            troubles.attempt(_score_nested, run, outer, bar)
        if options.permutations and not troubles:
            bar(f"searching again on {options.permutations:,} shuffles of the target", 0, 1)
            troubles.attempt(_test_permutations, run, n_outer, options.permutations)
    troubles.attempt(
        lambda: print(as_json(facts(run)) if outputs.json else as_text(run), flush=True)
    )
    if outputs.report:
        troubles.attempt(_write_page, run, outputs.report)
    troubles.raise_first()


def _name(source: str) -> str:
    return Path(source).name or source


def _check_paths(source: str, reading: ReadOptions, outputs: Outputs) -> None:
    if reading.test_labels and not outputs.test:
        raise ValueError("--test-labels needs --test.")
    inputs = [source, outputs.test, reading.labels, reading.test_labels]
    check_outputs([outputs.output, outputs.results, outputs.out_of_fold, outputs.report], inputs)
    check_format(outputs.results)
    check_format(outputs.out_of_fold)
    if outputs.report:
        page.check_available()


def _read(
    source: str, reading: ReadOptions, imaging: Imaging, options: Searching, outputs: Outputs
) -> tuple[Dataset, type[Formulation]]:
    """The training data and the task."""
    if options.task is TaskName.one_class:
        reading = replace(reading, no_target=not options.outlier)
    elif options.outlier:
        raise ValueError("--outlier needs --task one-class.")
    ids = (*reading.ignore, *filter(None, [reading.groups])) if outputs.out_of_fold else ()
    data = read_data(source, replace(reading, keep=ids), imaging)
    return with_task(data, options, f"{source} ({data.description})")


def _read_test(
    path: str, schema: Schema, classes: np.ndarray | None, reading: ReadOptions
) -> Dataset:
    if not (schema.target or schema.images or schema.first_index is not None):
        raise ValueError(
            "--test needs a target, and there is none. Save the model, and give svmtune evaluate "
            "the test file with --target and --outlier."
        )
    return read_test(path, schema, classes, reading)


def _classes(data: Dataset, task: type[Formulation]) -> np.ndarray | None:
    if task is OneClass:
        return np.array([-1, 1])
    return np.unique(data.y) if task is Classification and data.y.ndim == 1 else None


def _fit(run: Run, outputs: Outputs, troubles: _Troubles) -> None:
    """Run the workflow. After Ctrl-C, still refit the best so far if the model is wanted."""
    workflow = run.workflow

    def write_candidates(result: SearchResult) -> None:
        if outputs.results:
            troubles.attempt(write_results, result, outputs.results)

    troubles.attempt(workflow.run, write_candidates)
    if workflow.result is None:
        troubles.raise_first()
    if is_aborted(run.result.stop_reason) and (outputs.output or run.test):
        troubles.attempt(workflow.refit)
    if run.model and workflow.plan.threshold and not run.model.threshold:
        troubles[-1] = ValueError(f"{troubles[-1]} The model has no threshold.")
        if workflow.plan.pooled and not is_aborted(run.result.stop_reason):
            troubles.attempt(workflow.score)
    if run.model and not run.model.converged:
        warnings.warn(NOT_CONVERGED, stacklevel=1)


def _score_test(run: Run, model: Model, test: Dataset) -> None:
    if not run.is_one_class:
        warns_of_far_rows(model, test.X, "--test")
    predicted = model.predictions(Samples(test.X, test.y, test.weights), np.arange(len(test.y)))
    run.test_scores = [RowScore.of("Test", *each, predicted) for each in run.plan.metrics.items()]


def _wants_out_of_fold(run: Run, outputs: Outputs) -> bool:
    """Whether anything shows them. Unless the winner kept its margins, they cost a fit a fold."""
    if outputs.out_of_fold or run.plan.pooled:
        return True
    is_useful = (
        run.plan.threshold or is_lopsided(run.counts) or run.is_one_class or run.data.y.ndim > 1
    )
    has_time = run.result.stop_reason != TIME_LIMIT
    is_free = run.workflow.has_margins
    return not run.test_scores and bool(outputs.report or ((is_useful or is_free) and has_time))


def _predict_out_of_fold(run: Run, path: str | None) -> None:
    found = run.workflow.out_of_fold()
    run.held_out = found.predicted
    if path:
        write_out_of_fold(run.data, found, path)


def _score_nested(run: Run, outer: list[Split], listener: Listener) -> None:
    run.nested = nested.nested_score(run.plan, outer, listener)


def _test_permutations(run: Run, n_outer: int, count: int) -> None:
    random = np.random.default_rng(run.plan.settings.random_state)
    run.permutations = permutation_test(run.plan, n_outer, count, random)


def _record(run: Run, model: Model) -> Record:
    plan = run.plan
    settings = replace(
        plan.settings, threshold=plan.settings.threshold if model.threshold else None
    )
    return Record(
        estimator=("KernelSearch" if settings.kernel is None else "Tuned") + plan.task.estimator,
        settings=settings_to_json(vars(settings)),
        svm_params=settings_to_json(run.result.svm_params(plan.request, model)),
        model=model,
        result=run.result,
    )


def _write_page(run: Run, path: str) -> None:
    predicted, predicted_are = run.predicted
    content = page.Page(
        summary=summary(run),
        cards=page.cards_of(run.result, run.test_scores, run.nested or run.cv_scores[0]),
        provenance=run.plan.samples.schema.provenance,
        model=run.model,
        result=run.result,
        predicted=predicted,
        predicted_are=predicted_are,
        positive=run.watched,
        rows=run.plan.samples.X,
        permutations=run.permutations,
    )
    page.write_page(path, content)
