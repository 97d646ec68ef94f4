"""A model of a squared loss predicts in an export as it does in Python."""

import pytest
from test_export_formulas import FORMATS
from test_export_gaps import classified
from test_export_libsvm import blobs, run, tuned

from svmtune import export


@pytest.mark.parametrize("to", [*FORMATS, "libsvm"])
def test_the_squared_hinge(tmp_path, to):
    X, y = blobs(2)
    model = tuned(loss="squared_hinge", calibration="sigmoid").fit(X, y)
    if to == "libsvm":
        export(model, tmp_path / "m", to=to)
    labels, chances = (
        run(tmp_path / "m", X, "-b 1") if to == "libsvm" else classified(model, tmp_path, to, X)
    )
    assert [*labels] == [*model.predict(X)]
    assert chances == pytest.approx(model.predict_proba(X), abs=1e-6)
