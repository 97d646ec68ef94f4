"""Parsing, printing, the canonical form, and the evaluator against a plain NumPy reading."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity

from svmtune import kernel_matrix
from svmtune.kernels.formula.canonical import canonical, is_symmetric
from svmtune.kernels.formula.kernel import FormulaKernel
from svmtune.kernels.formula.parser import parse
from svmtune.kernels.formula.tree import ELEMENTWISE

PLAIN = {name: getattr(np, name, None) for name in ELEMENTWISE} | {
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "softplus": lambda a: np.logaddexp(a, 0),
    "min": np.minimum,
    "max": np.maximum,
    "sum": lambda a: a.sum(axis=2, keepdims=True),
    "norm1": lambda a: np.abs(a).sum(axis=2, keepdims=True),
    "norm2": lambda a: np.sqrt((a * a).sum(axis=2, keepdims=True)),
    "dot": lambda a, b: (a * b).sum(axis=2, keepdims=True),
}


def plain_reading(text, X, Y):
    """Python's own evaluation of the text, on rows x rows x features arrays."""
    scalars = {"d": X.shape[1], "a": 0.7}
    names = {name: np.full((1, 1, 1), value, X.dtype) for name, value in scalars.items()}
    with np.errstate(all="ignore"):
        values = eval(text, PLAIN | names | {"x": X[:, None], "y": Y[None]})
    return np.broadcast_to(values[:, :, 0], (len(X), len(Y)))


def our_reading(text, X, Y):
    return FormulaKernel(parse(text).bind({"a": 0.7})).between(X, Y)


def compound(parts):
    unary = st.sampled_from([*ELEMENTWISE, "sum", "norm1", "norm2", "-"])
    shapes = ["({})+({})", "({})-({})", "({})*({})", "({})/({})", "min({},{})", "max({},{})"]
    binary = st.sampled_from([*shapes, "dot({},{})", "abs({})**({})"])
    return st.one_of(
        st.builds("{}({})".format, unary, parts),
        st.builds(str.format, binary, parts, parts),
        st.builds("({})**{}".format, parts, st.sampled_from([2, 3, 5, -1, 0.5])),
    )


leaves = st.sampled_from(["x-y", "x*y", "x+y", "y-x", "x", "y", "d", "a", "dot(x,y)"])
formulas = st.builds("sum({})".format, compound(st.recursive(leaves, compound, max_leaves=5)))


@settings(max_examples=400)
@given(formulas, st.integers(1, 70), st.booleans())
def test_random_formulas_agree_with_numpy(text, n_features, has_few_values):
    random = np.random.default_rng(n_features)
    X, Y = random.normal(0, 0.5, (5, n_features)), random.normal(0, 0.5, (19, n_features))
    if has_few_values:
        X, Y = (np.maximum(Z, 0).round(1) + 0.07 for Z in (X, Y))
    expected = plain_reading(text, X, Y)
    # Where the last digits of the input decide the result, no two programs need agree.
    nudged = plain_reading(text, *(Z * random.normal(1, 1e-13, Z.shape) for Z in (X, Y)))
    is_sound = np.isclose(nudged, expected, rtol=1e-9, atol=0) & (np.abs(expected) < 1e100)
    is_sound &= _divides_by_no_zero(text, X, Y)  # NumPy's division is not guarded.
    ours = our_reading(text, X, Y)
    np.testing.assert_allclose(ours[is_sound], expected[is_sound], rtol=1e-8, atol=1e-10)


def _divides_by_no_zero(text, X, Y):
    def divisors(node):
        yield from [node.args[1]] if node.op == "/" else []
        for arg in node.args:
            yield from divisors(arg)

    return all(
        plain_reading(f"sum(({node}) == 0)", X, Y).max() == 0 for node in divisors(parse(text))
    )


SPECIAL = [0, 1e-300, 1e-20, 1e-5, 0.3, 1, 2, 3, 50, 700, 1e4, 9e5, 1e9, 1e300, np.inf, np.nan]


@pytest.mark.parametrize(
    "function",
    [f"{name}(x+y)" for name in ELEMENTWISE]
    + [f"(x+y)**{exponent}" for exponent in (0, 0.25, -1, -2, 2.5, 7, 101)]
    + ["min(x+y,a)", "max(x+y,a)", "min(x,y)", "max(x,y)", "a**(x+y)"],
)
def test_the_interpreters_functions_match_numpy_over_the_whole_range(function):
    values = np.concatenate([SPECIAL, np.logspace(-3, 2.5, 400)])
    X, Y = np.zeros((1, 1)), np.concatenate([values, -values])[:, None]
    for left, right in ((X, Y), (Y, X)):
        expected, ours = (
            read(f"sum({function})", left, right) for read in (plain_reading, our_reading)
        )
        np.testing.assert_allclose(ours, expected, rtol=2e-13, atol=1e-300)


@pytest.mark.parametrize("usual", [0.0, 0.5, np.arange(60) % 2], ids=["0", "0.5", "0 and 1"])
@pytest.mark.parametrize(
    "inside",
    [
        "exp(x-y)*sin(x*y)",
        "min(x*y, dot(x,y)/d)",
        "max(x+y, norm2(y))",
        "cos(exp(x)*norm2(x-y) - sin(y))/(1 + x)",
        "exp(dot(x,y)*y/d)",
        "max(exp(x-2*y), dot(x,y)*sin(x*y*y)) * y",
        "log(abs(x-y) + dot(x,y))",
    ],
)
@pytest.mark.parametrize("digits", [2, 15])
def test_rows_with_one_usual_value_agree_with_numpy(inside, usual, digits):
    random = np.random.default_rng(0)
    X = np.where(random.random((440, 60)) < 0.2, random.random((440, 60)).round(digits), usual)
    expected = plain_reading(f"sum({inside})", X[:40], X[40:])
    ours = our_reading(f"sum({inside})", X[:40], X[40:])
    np.testing.assert_allclose(ours, expected, rtol=1e-11, atol=1e-11)


def test_shorthands_mean_what_they_say():
    X = np.random.default_rng(0).integers(-2, 3, (9, 7)).astype(float)
    assert kernel_matrix("dot(sign(x), sign(y))", X) == pytest.approx(np.sign(X) @ np.sign(X).T)
    for cosine in ("dot(unit(x), unit(y))", "normalised(dot(x, y))"):
        assert kernel_matrix(cosine, X) == pytest.approx(cosine_similarity(X))
    assert kernel_matrix("dot(centred(x), centred(y))/(d - 1)", X) == pytest.approx(np.cov(X))


def test_dividing_by_zero_gives_zero():
    X = np.array([[0.0, 1.0], [0.0, 3.0]])
    assert kernel_matrix("sum(x*y/(x+y))", X).tolist() == [[0.5, 0.75], [0.75, 1.5]]
    assert kernel_matrix("1/norm2(x-y)", X).tolist() == [[0, 0.5], [0.5, 0]]


def test_distances_survive_an_offset_and_are_zero_between_equal_rows():
    X = np.random.default_rng(0).normal(size=(500, 40)) + 1e6
    matrix = kernel_matrix("norm2(x-y)", X)
    assert not np.diagonal(matrix).any()
    np.testing.assert_allclose(matrix[:30], plain_reading("norm2(x-y)", X[:30], X), rtol=1e-10)


@given(formulas)
def test_printing_parses_back_to_the_same_tree(text):
    tree = parse(text).bind({"a": -1e-7})
    assert parse(str(tree)) == tree


@given(formulas)
def test_what_is_called_symmetric_is(text):
    X = np.random.default_rng(0).normal(0, 0.5, (6, 4))
    swapped = str(parse(text).substitute({"x": parse("y"), "y": parse("x")}))
    assert is_symmetric(parse(f"{text} + {swapped}"))
    if is_symmetric(parse(text)):
        matrix = plain_reading(text, X[:3], X[3:])
        np.testing.assert_allclose(matrix, plain_reading(text, X[3:], X[:3]).T, 1e-6, 1e-9)


@pytest.mark.parametrize(
    "spellings",
    [
        ["sum((x-y)**2)", "dot(y-x, y-x)", "norm2(x-y)**2", "norm1(abs(x-y)*abs(y-x))"],
        ["dot(x,y)", "sum(y*x)", "-dot(-x, y)", "1*dot(y,x)"],
        ["sum(cos(x-y))", "sum(cos(abs(y-x)))"],
        ["-sum(sin(x*y))", "sum(sin(-y*x))"],
        ["a + (dot(x,y) - d)", "dot(x,y) - (d - a)"],
        ["norm1(min(x,y))", "sum(abs(abs(min(y,x))))"],
    ],
)
def test_equal_formulas_have_one_canonical_form(spellings):
    assert len({canonical(parse(text)) for text in spellings}) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exp(-nrom1(x-y))", r"character 6, 'nrom1\(x-y\)\)'.*Perhaps you meant norm1"),
        ("dot(x,y)^2", r"character 9.*Write a power as \*\*"),
        ("exp(-norm1(x-y)", "character 4.*never closed"),
        ("dot(x,y) +", "its end"),
        ("dot(x)", "dot takes two arguments, not 1"),
        ("exp*dot(x,y)", "exp is a function"),
        ("C*dot(x,y)", "C belongs to the SVM"),
        ("1e999*dot(x,y)", "too large"),
        ("2j*dot(x,y)", "only numbers, names"),
        ("x.sum()*dot(x,y)", "only numbers, names"),
        ("dot(x,y) // 2", "only numbers, names"),
        ("__import__('os')", "character 12.*not allowed"),
        ("exit(x,y)", "no function exit"),
        ("sum(diff(x-y)**2)", "diff takes a vector of x alone or of y alone"),
        ("dot(smooth(x, sum(x)), smooth(y, sum(y)))", "only the first argument of smooth"),
        ("dot(smooth(x, -1), smooth(y, -1))", "radius of a neighbourhood must be 0 or more"),
        ("dot(pool(x, 1), pool(y, 1))", "pool takes three arguments, not 2"),
        ("dot(pool(x, 1, 3), pool(y, 1, 3))", "2 features are no image of width 3"),
        ("norm1(x)", "does not use y"),
        ("x*y", "gives a vector"),
        ("sum(x-y)", "not symmetric"),
        ("dot(x, y*y)", "not symmetric"),
        ("-" * 900 + "dot(x,y)", "nested more than 50"),
        ("(" * 400 + "dot(x,y)" + ")" * 400, "too many nested"),
        ("dot(x,y)" + " " * 1000, "may have 1,000 characters"),
        ("normalised(" * 12 + "dot(x,y)" + ")" * 12, "5,000"),
        ("", "Unknown kernel"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_formula_gets_its_place_and_cause(text, message):
    with pytest.raises(ValueError, match=message):
        kernel_matrix(text, np.eye(2))


def test_a_row_that_is_negative_with_itself_is_normalised_too():
    matrix = kernel_matrix("normalised(sum(min(x, y)))", np.array([[1.0, 3], [-4, -5]]))
    assert matrix == pytest.approx(np.array([[1, -1.5], [-1.5, -1]]))
