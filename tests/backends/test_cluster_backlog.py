"""Which jobs go first, and how many at a time."""

from hypothesis import given
from hypothesis import strategies as st

from svmtune.backends.cluster.backlog import Backlog
from svmtune.search.job import Job, Listed, Trial


def work(*gammas):
    return [(Job({"gamma": gamma}, Listed([])), []) for gamma in gammas]


def test_jobs_near_those_that_were_slow_go_first():
    backlog = Backlog(lambda position: None)
    backlog.add(work(0.001, 0.1, 10))
    for ticket, seconds in zip(backlog.take(3, 3), (2, 9, 1), strict=True):
        ticket.update([Trial({}, seconds=seconds)])
        backlog.finish(ticket)
    backlog.add(work(20, 0.002, 0.2))
    assert [ticket.position for ticket in backlog.take(3, 3)] == [2, 1, 0]


def test_few_jobs_are_spread_over_large_workers():
    backlog = Backlog(lambda position: None)
    backlog.add(work(*range(6)))
    assert [len(backlog.take(16, 32)) for _ in range(3)] == [3, 3, 0]


@given(st.integers(0, 30), st.lists(st.integers(1, 8), min_size=1, max_size=5), st.randoms())
def test_every_job_finishes_once_whatever_is_put_back(n_jobs, threads, random):
    finished = []
    backlog = Backlog(finished.append)
    backlog.add(work(*range(n_jobs)))
    losses = [random.random() < 0.5 for _ in range(10)]
    while tickets := backlog.take(count := random.choice(threads), sum(threads)):
        assert len(tickets) <= count
        if losses and losses.pop():
            backlog.put_back(tickets)
        else:
            for ticket in tickets:
                backlog.finish(ticket)
    assert sorted(finished) == [*range(n_jobs)]
