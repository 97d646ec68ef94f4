"""Trains the controller's weights for series and for images, and writes them into the package.

Each round draws fresh tasks. The network proposes formulas for each, and is then trained towards
those that scored best. No set that the race `priors` of `benchmarks.discovery` judges by is here.
"""

import warnings
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import data as pictures
from sklearn.datasets import load_digits

from benchmarks import suite
from benchmarks.discovery_sets import DESIGNED_ON, load
from benchmarks.harness import THREADS, parse_options
from svmtune import KernelSearchSVC
from svmtune.discovery.controller import Prior, RecurrentController
from svmtune.discovery.exploration import Explorer
from svmtune.discovery.finals import ANY_FORMULA, Finals
from svmtune.discovery.grammars import ExtendedGrammar, image_steps, series_steps
from svmtune.discovery.network import Batch, Network, Weights, new_weights
from svmtune.discovery.prior import traits_of
from svmtune.tuning.running import open_log
from svmtune.tuning.stage import Stage

Random = np.random.Generator
Task = tuple[np.ndarray, np.ndarray]  # Rows or images, and their classes.
_ROUNDS, _TASKS, _FORMULAS, _BEST = 4, 200, 60, 6
_STEPS, _BATCH, _LEARNING_RATE, _ENTROPY_BONUS = 300, 256, 0.005, 0.1
_DECAY, _TRAIT_NOISE = 0.001, 0.1  # Both keep it from learning the tasks by heart.
_ROWS, _LENGTH_COST = 120, 0.001
_TABLES = ("segment", "pendigits", "waveform", "ionosphere", "optdigits")


def made_up_series(random: Random) -> Task:
    """Classes that differ in their peaks, frequencies, roughness or a brief pattern."""
    length, n_classes = int(2 ** random.uniform(4.5, 9)), random.integers(2, 7)
    y, places = np.arange(_ROWS) % n_classes, np.linspace(0, 1, length)
    shifts = random.normal(0, 10 ** random.uniform(-3, -0.7), (_ROWS, 1))
    times = places * random.normal(1, 10 ** random.uniform(-3, -1), (_ROWS, 1)) + shifts

    def by_class(spread: float) -> np.ndarray:
        return random.normal(0, spread, n_classes)[y, None] + random.normal(
            0, spread / 3, (_ROWS, 1)
        )

    def peak(width: float) -> np.ndarray:
        return np.exp(-(((times - random.uniform(0.1, 0.9)) / width) ** 2))

    noise = random.normal(size=times.shape)
    match random.integers(4):
        case 0:  # As in a spectrum, with a sloping baseline.
            X = sum((1 + by_class(0.15)) * peak(random.uniform(0.01, 0.1)) for _ in range(6))
            X = X + random.normal(0, random.uniform(), (_ROWS, 2)) @ [places**0, places]
        case 1:
            cycles = random.uniform(2, length / 8) * np.exp(by_class(0.08))
            X = np.sin(2 * np.pi * cycles * times) + by_class(0.3) * np.cos(
                4 * np.pi * cycles * times
            )
        case 2:
            widths = random.uniform(0.6, 3) * np.exp(by_class(0.2))
            X = np.array([*map(ndimage.gaussian_filter1d, noise[::-1], widths.ravel())])
        case _:
            plateau = np.abs(times - 0.5) < 0.15 * np.exp(by_class(0.1))
            X = plateau * (1 + by_class(1) * (times - 0.5)) + by_class(0.5) * peak(0.02)
    X = X + noise * X.std() * 10 ** random.uniform(-2.5, 0)
    return X * random.lognormal(0, random.uniform(0, 0.3), (_ROWS, 1)), y


def some_rows(task: Task, random: Random) -> Task:
    """Up to eight of the classes, with few enough rows for every formula to be quick."""
    X, y = task
    classes, counts = np.unique(y, return_counts=True)
    classes = random.permutation(classes[counts > 4])[: random.integers(4, 9)]
    rows = random.permutation(np.flatnonzero(np.isin(y, classes)))[:_ROWS]
    return X[rows], y[rows]


def series_tasks(folders: Sequence[Path]) -> Callable[[Random], Task]:
    sets = [load(name, folders, 1000) for name in (*DESIGNED_ON, *DESIGNED_ON, *_TABLES, "mnist")]
    pools = [
        (np.r_[each.X, each.X_test[:1000]], np.r_[each.y, each.y_test[:1000]]) for each in sets
    ]

    def draw(random: Random) -> Task:
        is_real = random.random() < 0.6
        X, y = (
            some_rows(pools[random.integers(len(pools))], random)
            if is_real
            else made_up_series(random)
        )
        if X.shape[1] > 800:
            X = X[:, random.integers(X.shape[1] - 800) :][:, : random.integers(200, 800)]
        if random.random() < 0.2:
            X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
        elif not is_real and random.random() < 0.5:
            X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
        return X, y

    return draw


def patches(random: Random) -> Task:
    """Crops of photographs. A class is a place in one, or a whole texture."""
    names = ("brick", "grass", "gravel", "camera", "coins", "moon", "text", "astronaut", "coffee")
    size, reach = random.integers(16, 33), int(2 ** random.uniform(1.5, 5))
    y, images = np.arange(_ROWS) % (n_classes := random.integers(3, 9)), []
    for name in random.choice(names, n_classes):
        whole = np.atleast_3d(getattr(pictures, name)()).mean(axis=2)[::2, ::2] / 255
        corner = random.integers(np.array(whole.shape) - size - reach)
        corners = corner + random.integers(reach, size=(_ROWS, 2))
        images.append([whole[i : i + size, j : j + size] for i, j in corners])
    X = np.array(images)[y, np.arange(_ROWS)]
    return X * random.lognormal(0, 0.2, (_ROWS, 1, 1)) + random.normal(0, 0.03, X.shape), y


def image_tasks(folders: Sequence[Path]) -> Callable[[Random], Task]:
    mnist, digits = suite.load("mnist", folders, 5000), load_digits()
    pools = [(mnist.X.reshape(-1, 28, 28), mnist.y)] * 3 + [(digits.images / 16, digits.target)]
    pools.append((pictures.lfw_subset(), np.arange(200) < 100))

    def draw(random: Random) -> Task:
        if random.random() < 0.35:
            return patches(random)
        X, y = some_rows(pools[random.integers(len(pools))], random)
        if X.shape[1] > 16:
            zoom = random.uniform(0.5, 1)
            X = ndimage.zoom(X, (1, zoom, zoom), order=1)
        if random.random() < 0.3:
            X = np.array([np.roll(each, random.integers(-2, 3, 2), (0, 1)) for each in X])
        if random.random() < 0.3:
            X = X + ndimage.gaussian_filter(random.normal(0, 0.5, X.shape), (0, 1, 1))
        return (X, 2 * X - 1, 1 - X)[random.choice(3, p=[0.6, 0.25, 0.15])], y

    return draw


def grammar_for(X: np.ndarray) -> ExtendedGrammar:
    return ExtendedGrammar(image_steps(*X.shape[1:]) if X.ndim == 3 else series_steps(X.shape[1]))


class _Recorder(RecurrentController):
    def tell(self, candidates: Sequence) -> None:
        self.scored = [*getattr(self, "scored", ()), *zip(self._asked, candidates, strict=True)]

    def ask(self, count: int) -> list:
        self._asked = super().ask(count)
        return self._asked


def best_choices(task: Task, weights: Weights, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """The choices of the best formulas that the network proposes, each with the task's traits."""
    (X, y), grammar = task, grammar_for(task[0])
    X = X.reshape(len(X), -1)
    plan = KernelSearchSVC(scale=None, clean=False, cv=2, n_jobs=THREADS)._prepare(
        X, y, None, None, {}
    )
    request = Finals(plan.request, True, print).request_for(ANY_FORMULA)
    controller = _Recorder(grammar, random, Prior(weights, traits_of(X, y, has_classes=True)))
    with open_log(request, Stage(plan.data, request.tol, by_ridge=True), None) as log:
        explorer = Explorer(request, plan.data, grammar, ())
        explorer.run(controller, [log], _FORMULAS, _LENGTH_COST, _FORMULAS, lambda: True)
    ranked = sorted(controller.scored, key=lambda each: -each[1].reward)[:_BEST]
    return np.array([choices for choices, _ in ranked]), np.tile(controller.traits, (_BEST, 1))


def trained(draw: Callable[[Random], Task], random: Random) -> Weights:
    X, y = draw(random)
    grammar, n_traits = grammar_for(X), len(traits_of(X.reshape(len(X), -1), y, has_classes=True))
    network = Network(grammar.sizes, new_weights(grammar.sizes, n_traits, random), _LEARNING_RATE)
    network.weights["inputs"] /= 4  # So that the traits are heard.
    for number in range(_ROUNDS):
        found = [best_choices(draw(random), network.weights, random) for _ in range(_TASKS)]
        choices, traits = map(np.concatenate, zip(*found, strict=True))
        masks = [grammar.allowed(choices[:, :step]) for step in range(choices.shape[1])]
        for _ in range(_STEPS):
            rows = random.integers(len(choices), size=_BATCH)
            noisy = traits[rows] + random.normal(0, _TRAIT_NOISE, (_BATCH, n_traits))
            batch = Batch(choices[rows], [mask[rows] for mask in masks], noisy)
            network.learn(batch, np.ones(_BATCH), _ENTROPY_BONUS)
            for value in network.weights.values():
                value *= 1 - _DECAY
        print(f"Round {number + 1} of {_ROUNDS} is done.", flush=True)
    return network.weights


def main() -> None:
    kinds = {"series": series_tasks, "images": image_tasks}
    options = parse_options(__doc__, kinds)
    warnings.simplefilter("ignore")
    for kind in options.races:
        weights = trained(kinds[kind](options.data), np.random.default_rng(0))
        path = Path(str(files("svmtune.discovery"))) / f"{kind}.npz"
        np.savez_compressed(
            path, **{name: each.astype(np.float16) for name, each in weights.items()}
        )


if __name__ == "__main__":
    main()
