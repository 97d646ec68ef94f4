"""A search's result, for people and for programs."""

import json
from dataclasses import asdict, dataclass

from svmtune.cli.terminal import printable


@dataclass(frozen=True)
class Result:
    """The fields are the keys of --json."""

    best_params: dict[str, float]
    cv_score: float
    cv_std: float
    test_score: float | None
    metric: str
    kernel: str
    scale: str | None
    scaled_per_fold: bool
    search: str
    stop_reason: str
    n_rows: int
    n_features: int
    n_classes: int
    n_folds: int
    n_candidates: int
    n_support_vectors: int
    n_test_rows: int | None
    read_as: str
    test_read_as: str | None
    seconds: float


def as_json(result: Result) -> str:
    return json.dumps(asdict(result), indent=2)


def as_text(result: Result) -> str:
    shape = f"{result.n_rows:,} rows, {result.n_features:,} features, {result.n_classes} classes"
    fitted = "fitted per fold" if result.scaled_per_fold else "fitted once, on all training rows"
    params = ", ".join(f"{name}={value:.6g}" for name, value in result.best_params.items())
    ending = "stopped when it stalled" if result.stop_reason == "stalled" else result.stop_reason
    lines = {
        "Data": f"{shape} ({result.read_as})",
        "Scaling": f"{result.scale}, {fitted}" if result.scale else "none",
        "Search": f"{result.search}, {result.n_candidates:,} candidates in {result.seconds:.1f} s, "
        f"{ending}",
        "Best": f"{result.kernel} kernel, {params} ({result.n_support_vectors:,} support vectors)",
        "CV accuracy": f"{result.cv_score:.2%} (standard deviation {result.cv_std:.2%} over "
        f"{result.n_folds} folds)",
    }
    if result.test_score is not None:
        lines["Test accuracy"] = (
            f"{result.test_score:.2%} on {result.n_test_rows:,} rows ({result.test_read_as})"
        )
    return "\n".join(f"{name:<15}{printable(text)}" for name, text in lines.items())
