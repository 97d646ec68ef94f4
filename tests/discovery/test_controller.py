"""The grammars, and the network that draws from them."""

import numpy as np
import pytest

from svmtune.discovery.controller import (
    GuidedController,
    RandomController,
    RecurrentController,
    ReinforceController,
)
from svmtune.discovery.exploration import Candidate
from svmtune.discovery.grammars import (
    BINARY,
    OPERANDS,
    UNARY,
    ExtendedGrammar,
    PaperGrammar,
    image_steps,
    series_steps,
)
from svmtune.discovery.network import HIDDEN, Network, log_chances
from svmtune.kernels.formula.canonical import canonical
from svmtune.kernels.formula.parser import parse, parse_kernel
from svmtune.search.job import Trial

GRAMMARS = pytest.mark.parametrize(
    "grammar",
    [PaperGrammar(), *map(ExtendedGrammar, ([], series_steps(99), image_steps(28, 28)))],
    ids=["paper", "table", "series", "image"],
)


def objective(network, batch, advantages, entropy_bonus):
    """The mean of each formula's log-probability times its advantage, plus the entropy."""
    state, total = np.zeros((len(advantages), HIDDEN)), 0
    for number, mask in enumerate(batch.masks):
        step = network.advance(state, batch, number)
        state, logs = step.state, log_chances(step.logits, mask)
        total += advantages @ logs[range(len(logs)), batch.choices[:, number]]
        total -= entropy_bonus * np.sum(np.exp(logs) * logs)
    return total / len(advantages)


@GRAMMARS
def test_whatever_is_drawn_is_a_valid_kernel(grammar):
    choices = RandomController(grammar, np.random.default_rng(0)).draw(250).choices
    proposals = [grammar.build(made.tolist()) for made in choices]
    for proposal in (each for each in proposals if len(str(each.shape)) <= 1000):
        assert parse_kernel(str(proposal.shape)) == proposal.shape
        assert set(proposal.positions) == set(proposal.shape.constants)
    assert len({proposal.shape for proposal in proposals}) > 120


def test_the_papers_grammar_can_write_the_papers_formula():
    def unit(first, second, of_first, of_second, binary):
        return [first, second, UNARY.index(of_first), UNARY.index(of_second), BINARY.index(binary)]

    at, grammar = OPERANDS.index, PaperGrammar()
    choices = [
        *unit(at("dot(x,y)"), at("d"), "a", "a", "a/b"),
        *unit(at("x*y"), len(OPERANDS), "sin(a)", "sin(a)", "min(a,b)"),
        *unit(len(OPERANDS) + 1, at("d"), "norm1(a)", "a", "a"),
    ]
    assert all(
        grammar.allowed(np.array([choices])[:, :step])[0, made] for step, made in enumerate(choices)
    )
    published = parse("norm1(min(sin(x*y), sin(dot(x,y)/d)))")
    assert canonical(grammar.build(choices).shape) == canonical(published)


@GRAMMARS
def test_the_policy_gradient_matches_finite_differences(grammar):
    random = np.random.default_rng(1)
    controller = RecurrentController(grammar, random)
    weights = controller.network.weights
    weights |= {name: random.normal(0, 0.3, each.shape) for name, each in weights.items()}
    rest = controller.draw(6), random.normal(size=6), 0.1
    gradients = controller.network.gradient(*rest)
    for name, value in weights.items():
        step = 1e-6 * random.normal(size=value.shape)
        up, down = (
            objective(Network(grammar.sizes, weights | {name: value + each}, 0), *rest)
            for each in (step, -step)
        )
        assert (up - down) / 2 == pytest.approx(np.vdot(gradients[name], step), rel=1e-5)


def test_draws_follow_the_probabilities_that_are_trained():
    class TwoChoices:
        sizes = (2, 3)

        def allowed(self, choices):
            return np.array(
                [[True, made[0] == 0, True] if made else [True, True] for made in choices.tolist()]
            )

    controller = RecurrentController(TwoChoices(), random := np.random.default_rng(1))
    controller.network.weights["outputs"] += random.normal(0, 0.5, (HIDDEN, 5))
    batch = controller.draw(20_000)
    _, firsts, counts = np.unique(batch.choices, axis=0, return_index=True, return_counts=True)
    assert len(counts) == 5
    for first, count in zip(firsts, counts, strict=True):
        only_it = 20_000.0 * (np.arange(20_000) == first)
        chance = np.exp(objective(controller.network, batch, only_it, 0))
        assert count / 20_000 == pytest.approx(chance, abs=0.01)


class Digits:
    """Eight free choices among six options."""

    sizes = (6,) * 8

    def allowed(self, choices):
        return np.ones((len(choices), 6), bool)

    def parts(self, choices):
        return frozenset(enumerate(choices))


def play(controller, reward_of, n_batches):
    asked = []
    for _ in range(n_batches):
        asked += controller.ask(20)
        rewards = [reward_of(choices) for choices in asked[-20:]]
        trials = [Trial({}, np.array([[r]]), True, 1, failure="x" * int(r < 0)) for r in rewards]
        controller.tell([Candidate(None, {}, t, t.score, not t.failure) for t in trials])
    return asked


def test_it_beats_random_draws_with_a_third_of_the_proposals_and_repeats_none():
    worth = np.random.default_rng(0).random((8, 6))

    def reward_of(choices):
        return worth[range(8), choices].sum() if choices[0] != choices[1] else -1.0

    guided = play(GuidedController(Digits(), np.random.default_rng(0)), reward_of, 10)
    blind = play(RandomController(Digits(), np.random.default_rng(0)), reward_of, 30)
    assert max(map(reward_of, guided)) > max(map(reward_of, blind))
    assert len({*guided}) == 200


def test_the_network_itself_learns_and_never_from_failures():
    controller = GuidedController(Digits(), np.random.default_rng(0))
    play(controller, lambda choices: -1.0, 2)
    assert not controller.network.weights["outputs"].any()
    play(controller, lambda choices: (choices[3] == 2) + hash(choices) % 997 / 1e4, 10)
    assert (controller.draw(200).choices[:, 3] == 2).mean() > 0.5


def test_choices_with_the_same_parts_build_the_same_formula():
    grammar, shapes = PaperGrammar(), {}
    for made in RandomController(grammar, np.random.default_rng(0)).ask(200):
        for other in (made, (*made[:2], 0, 0, *made[4:])):  # The first unit is often unused.
            shape = grammar.build(other).shape
            assert shapes.setdefault(grammar.parts(other), shape) == shape
    assert 200 < len(shapes) < 350


def test_plain_policy_gradient_makes_rewarded_choices_likelier():
    controller = ReinforceController(Digits(), np.random.default_rng(0))
    play(controller, lambda choices: -1.0, 2)  # Failures alone teach nothing.
    assert not controller.network.weights["outputs"].any()
    play(controller, lambda choices: (choices[3] == 2) + hash(choices) % 997 / 1e4, 15)
    assert (controller.draw(200).choices[:, 3] == 2).mean() > 0.8
