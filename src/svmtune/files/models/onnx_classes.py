"""The ONNX operators that take the duels' margins to a score or a probability for each class."""

import numpy as np

from svmtune.files.models.onnx_graph import Graph
from svmtune.model.calibration import LEAST_CHANCE
from svmtune.model.layout import pair_number
from svmtune.model.voting import TIE


def class_scores(graph: Graph, margins: str, n_classes: int) -> str:
    """(rows, classes), as `voting.class_scores`."""
    is_clear = graph("Greater", graph("Abs", margins), TIE)
    table = _duel_table(graph, graph("Where", is_clear, margins, 0.0), n_classes)
    balance = graph.sum(graph("Sign", table), axis=2)  # Wins less losses.
    votes = graph("Div", graph("Add", balance, n_classes - 1), 2.0)
    sums = graph.sum(table, axis=2)
    damping = graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0)
    return graph("Add", votes, graph("Div", sums, damping))


def probabilities(graph: Graph, margins: str, sigmoids: np.ndarray, n_classes: int) -> str:
    """(rows, classes), as `calibration.probabilities`."""
    slopes, offsets = sigmoids.T[:, None]
    odds_against = graph("Exp", graph("Sub", graph("Mul", margins, -slopes), offsets))
    chances = graph("Reciprocal", graph("Add", odds_against, 1.0))
    chances = graph("Clip", chances, np.array(LEAST_CHANCE), np.array(1 - LEAST_CHANCE))
    beats = graph("Add", _duel_table(graph, chances, n_classes), np.tri(n_classes, k=-1))
    products = graph("Mul", beats, graph("Transpose", beats, perm=[0, 2, 1]))
    squares = graph.sum(graph("Mul", beats, beats), axis=1, keep=True)
    system = graph("Add", graph("Sub", 1.0, products), graph("Mul", squares, np.eye(n_classes)))
    shares = graph("Max", _solve_for_ones(graph, system, n_classes), 0.0)
    return graph("Div", shares, graph.sum(shares, axis=1, keep=True))


def _duel_table(graph: Graph, values: str, n_classes: int) -> str:
    """(rows, classes, classes): each duel's value above the diagonal, and its negative below."""
    own, other = np.indices((n_classes, n_classes))
    duels = np.where(own == other, 0, pair_number(own, other, n_classes))
    return graph("Mul", graph.take(values, duels), np.sign(other - own).astype(float))


def _solve_for_ones(graph: Graph, system: str, size: int) -> str:
    """ONNX has no solver. The system is positive definite, so Gauss-Jordan needs no pivoting."""
    # A column of ones is appended, and ends up as the solution.
    table = graph("Pad", system, np.array([0, 0, 0, 0, 0, 1], np.int64), np.array(1.0))
    for k, unit in enumerate(np.eye(size)):
        row = graph.take(table, [k])
        row = graph("Div", row, graph.take(row, [k], axis=2))
        factors = graph("Sub", graph.take(table, [k], axis=2), unit[:, None])
        table = graph("Sub", table, graph("Mul", factors, row))
    return graph.take(table, size, axis=2)
