"""The file of a model of wide sparse rows follows their non-zeros."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler

from svmtune import TunedSVC, load, save
from svmtune.store import archive


@pytest.mark.parametrize(
    "options",
    [
        *({"scale": scale} for scale in ("auto", "standard", "minmax", None)),
        {"kernel": "linear"},
        {"preprocessor": MaxAbsScaler()},
    ],
)
def test_empty_columns_take_no_room(tmp_path, options):
    y = np.arange(80) % 2
    values = (np.random.default_rng(0).normal(size=(80, 3)) + y[:, None]) * [1, 10, 100]
    X = sparse.csr_matrix((values.ravel(), [0, 7, 399_999] * 80, np.arange(81) * 3))
    model = TunedSVC(search="grid", space={"C": [1]}, cv=2, **options).fit(X, y)
    save(model, path := tmp_path / "wide.svmt")
    assert path.stat().st_size < 50_000
    assert load(path).decision_function(X) == pytest.approx(model.decision_function(X))


@pytest.mark.parametrize(
    ("shape", "place", "cause"),
    [(10**12, 0, "damaged"), (-5, 0, "damaged"), (5, 5, "damaged"), (10**7, 0, "memory")],
)
def test_a_small_file_cannot_claim_a_huge_array(tmp_path, monkeypatch, shape, place, cause):
    monkeypatch.setattr(archive, "spare_memory", lambda: 10**6)
    parts = {"a.shape": [shape], "a.usual": 1.0, "a.places": [place], "a.others": [2.0]}
    archive.write_archive(tmp_path / "m", {}, {name: np.array(v) for name, v in parts.items()})
    with pytest.raises(ValueError, match=cause):
        archive.read_archive(tmp_path / "m")
