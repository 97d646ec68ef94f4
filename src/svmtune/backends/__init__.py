"""Picks the back end: this machine's threads, its GPU, or a cluster."""

from contextlib import AbstractContextManager, nullcontext

from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Threads, thread_count
from svmtune.svm.fitting import FitSolver, solve_on_cpu
from svmtune.tuning.cross_validation import ThreadRunner, plan_search
from svmtune.tuning.experiment import Experiment
from svmtune.tuning.ledger import Runner


def open_runner(
    experiment: Experiment, resources: Resources, threads: Threads
) -> AbstractContextManager[Runner]:
    if resources.cluster is not None:
        from svmtune.backends.cluster.runner import open_cluster_runner

        return open_cluster_runner(experiment, resources, threads)
    if resources.device == "cuda":
        from svmtune.backends.cuda.runner import open_cuda_runner

        return open_cuda_runner(experiment, threads)
    return nullcontext(ThreadRunner(experiment, threads, resources.budget()))


def check_memory(experiment: Experiment, resources: Resources) -> None:
    """Of this machine. What a GPU or a cluster has is known only once it is opened."""
    if resources.cluster is None and resources.device == "cpu":
        plan_search(experiment, thread_count(resources.n_jobs), resources.budget())


def fit_solver(resources: Resources) -> FitSolver:
    """A single fit runs on this machine, even where the search ran on a cluster."""
    if resources.device == "cuda":
        from svmtune.backends.cuda.fit import solve_on_gpu

        return solve_on_gpu
    return solve_on_cpu
