"""The grammars, and the network that draws from them."""

import numpy as np
import pytest
from autograd import grad

from svmtune.discovery.controller import (
    EliteAdvantages,
    PlainAdvantages,
    RandomController,
    RecurrentController,
)
from svmtune.discovery.grammars import BINARY, OPERANDS, UNARY, ExtendedGrammar, PaperGrammar
from svmtune.discovery.methods import METHODS
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.parser import parse, parse_kernel

GRAMMARS = pytest.mark.parametrize("grammar", [PaperGrammar(), ExtendedGrammar()], ids=type)


def recurrent(grammar, learning_rate=0.01):
    return RecurrentController(grammar, np.random.default_rng(0), learning_rate)


@GRAMMARS
def test_whatever_is_drawn_is_a_valid_kernel(grammar):
    choices = RandomController(grammar, np.random.default_rng(0)).draw(400).choices
    proposals = [grammar.build(made.tolist()) for made in choices]
    for proposal in proposals:
        assert parse_kernel(str(proposal.shape)) == proposal.shape
        assert set(proposal.positions) == set(proposal.shape.constants)
    assert len({proposal.shape for proposal in proposals}) > 200


def test_the_papers_grammar_can_write_the_papers_formula():
    def unit(first, second, of_first, of_second, binary):
        return [first, second, UNARY.index(of_first), UNARY.index(of_second), BINARY.index(binary)]

    at, grammar = OPERANDS.index, PaperGrammar()
    choices = [
        *unit(at("dot(x,y)"), at("d"), "a", "a", "a/b"),
        *unit(at("x*y"), len(OPERANDS), "sin(a)", "sin(a)", "min(a,b)"),
        *unit(len(OPERANDS) + 1, at("d"), "norm1(a)", "a", "a"),
    ]
    assert all(grammar.allowed(choices[:step])[made] for step, made in enumerate(choices))
    published = parse("norm1(min(sin(x*y), sin(dot(x,y)/d)))")
    assert canonical(grammar.build(choices).shape) == canonical(published)


@GRAMMARS
def test_the_policy_gradient_matches_finite_differences(grammar):
    controller, random = recurrent(grammar), np.random.default_rng(1)
    weights = {name: random.normal(0, 0.3, w.shape) for name, w in controller.weights.items()}
    rest = controller.draw(6), random.normal(size=6), 0.1
    gradients = grad(controller.objective)(weights, *rest)
    for name, value in weights.items():
        step = 1e-6 * random.normal(size=value.shape)
        up, down = (controller.objective(weights | {name: value + s}, *rest) for s in (step, -step))
        assert (up - down) / 2 == pytest.approx(np.vdot(gradients[name], step), rel=1e-5)


def test_draws_follow_the_probabilities_that_are_trained():
    class TwoChoices:
        sizes = (2, 3)

        def allowed(self, choices):
            return np.array([True, True] if not choices else [True, choices[0] == 0, True])

    controller, random = recurrent(TwoChoices()), np.random.default_rng(1)
    controller.weights["outputs"] += random.normal(0, 0.5, controller.weights["outputs"].shape)
    batch = controller.draw(20_000)
    _, firsts, counts = np.unique(batch.choices, axis=0, return_index=True, return_counts=True)
    assert len(counts) == 5
    for first, count in zip(firsts, counts, strict=True):
        only_it = 20_000.0 * (np.arange(20_000) == first)
        chance = np.exp(controller.objective(controller.weights, batch, only_it, 0))
        assert count / 20_000 == pytest.approx(chance, abs=0.01)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_it_learns_a_rule_that_needs_memory(method):
    """The last choice must differ from the first, and the one between says nothing about it."""

    class ThreeCoins:
        sizes = (2, 2, 2)

        def allowed(self, choices):
            return np.ones(2, bool) if choices else np.arange(2) == next(tosses) % 2

    tosses = iter(range(10**6))
    controller, advantages, means = recurrent(ThreeCoins(), 0.03), method.advantages(), []
    for _ in range(60):
        batch = controller.draw(20)
        rewards = (batch.choices[:, 0] != batch.choices[:, 2]) + np.linspace(0, 0.01, 20)
        controller.learn(batch, advantages(rewards), method.entropy_bonus)
        means.append(rewards.mean())
    assert means[0] < 0.75 < 0.9 < np.mean(means[-10:])


@pytest.mark.parametrize("kind", [PlainAdvantages, EliteAdvantages])
def test_a_failure_is_never_reinforced(kind):
    assert not kind()(np.full(4, -np.inf)).any()
    advantages = kind()(np.array([-np.inf, 0.2, 0.3, 0.9]))
    assert advantages[0] == advantages.min() < 0 < advantages.max() == advantages[3]
