"""The nu formulations, as a search along the solutions of the plain ones.

nu-SVC is C-SVC at the C, and nu-SVR is epsilon-SVR at the epsilon, where `sum(abs(alpha))` is nu
times the most that the box allows. That share falls as either rises, so a secant search finds it.
"""

import math
from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import ZERO, subroutine
from svmtune.solver.path import MAX_GROWTH, WAYPOINT_TOL, PathSettings, least_C, solve_at
from svmtune.solver.problem import Problem, Workspace

MOST_GUESSES = 60
FIRST_EPSILON = 0.25  # In standard deviations of the target.
_FIRST_SLOPE, _LEAST_SLOPE, _MOST_SLOPE = 0.4, 0.005, 8.0
_LONGEST_STEP = math.log(MAX_GROWTH)
_LEAST_SHARE = 0.01  # As a multiple of nu. A tube that holds every row gives a share of zero.


class Guess(NamedTuple):
    """The state of the search. Its positions are logarithms of C or of epsilon."""

    at: float
    low: float
    high: float
    slope: float  # How fast the logarithm of the share falls.
    before: float
    excess_before: float


@subroutine
def first_guess(at: float, slope: float) -> Guess:
    """A `slope` of 0 stands for an unknown one."""
    return Guess(at, -np.inf, np.inf, slope if slope > 0 else _FIRST_SLOPE, at, 0.0)


@subroutine
def next_guess(guess: Guess, share_over_nu: float, highest: float) -> Guess:
    """A secant step, or a bisection if that would leave the interval which holds the answer."""
    at, slope, excess = guess.at, guess.slope, math.log(max(share_over_nu, _LEAST_SHARE))
    if at != guess.before:
        slope = (guess.excess_before - excess) / (at - guess.before)
        slope = min(max(slope, _LEAST_SLOPE), _MOST_SLOPE)
    low, high = (at, guess.high) if excess > 0 else (guess.low, at)
    new = at + min(max(excess / slope, -_LONGEST_STEP), _LONGEST_STEP)
    new = new if low <= new <= high else (low + high) / 2
    return Guess(min(new, highest), low, high, slope, at, excess)


@subroutine
def highest_C(tol: float, curvature: float) -> float:
    """Where classes overlap more than nu allows, no C is high enough, and this one is taken.

    LIBSVM's tolerance is on margins divided by C, so its own solution is noise well before this.
    """
    return 10 / (tol * min(curvature, 1.0))


@subroutine
def _share(problem: Problem, n: int, C: float) -> float:
    used, room = 0.0, 0.0
    for k in range(n):
        used += abs(problem.alpha[k])
        room += max(problem.unit_hi[k], -problem.unit_lo[k])
    return used / (C * room) if used > 0 else 0.0


@subroutine
def _tube(problem: Problem, n: int) -> float:
    """The epsilon of a solution: half of the gap between the residuals of its two signs."""
    above, below = np.inf, -np.inf
    for k in range(n):
        above = min(above, problem.residual[k]) if problem.alpha[k] > 0 else above
        below = max(below, problem.residual[k]) if problem.alpha[k] < 0 else below
    return (above - below) / 2 if above - below < np.inf else FIRST_EPSILON


@subroutine
def solve_at_nu(
    problem: Problem,
    n: int,
    workspace: Workspace,
    old: float,
    C: float,
    nu: float,
    settings: PathSettings,
) -> tuple[int, float, float, float]:
    """As `solve_at`. For classes, C is 0, and `old` says only whether there is a solution yet."""
    is_tube, steps, curvature = C > 0, ZERO, settings.curvature
    if is_tube:
        value, highest = max(_tube(problem, n), settings.tol) if old else FIRST_EPSILON, np.inf
    else:
        old = least_C(problem, n) if old else 0.0
        value, highest = old if old else 1 / curvature, highest_C(settings.tol, curvature)
    guess, tol = first_guess(math.log(value), 0.0), max(settings.tol, WAYPOINT_TOL)
    violation = intercept = noise = share = 0.0
    for count in range(MOST_GUESSES):
        value = math.exp(guess.at)
        new, problem.epsilon[0] = (C, value) if is_tube else (value, 0.0)
        step = PathSettings(
            tol / 2,
            settings.easy_C,
            curvature,
            settings.entry_error,
            settings.max_noise,
            settings.limits,
        )
        taken, violation, intercept, noise = solve_at(problem, n, workspace, old, new, step)
        old, steps, share = new, steps + taken, _share(problem, n, new)
        is_stopped = settings.limits.stop[0] or steps >= settings.limits.max_steps
        # Without rows of both classes, alpha is zero at any C.
        if is_stopped or not noise <= settings.max_noise or not (share or is_tube):
            break
        guess = next_guess(guess, share / nu, math.log(highest))
        move = abs(math.exp(guess.at) - value) / (1.0 if is_tube else value)
        if move < tol or count == MOST_GUESSES // 2:
            if tol == settings.tol:
                return steps, violation, intercept, noise
            # The rough solutions may have put the answer in the wrong interval.
            guess, tol = first_guess(guess.at, guess.slope), settings.tol
    return steps, violation if not share else np.inf, intercept, noise
