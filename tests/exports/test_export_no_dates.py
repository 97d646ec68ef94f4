"""An export reads the codes for no date as gaps, as its model does."""

import numpy as np
import pandas as pd
import pytest
from test_export_c import assert_agrees, compiled
from test_export_onnx import runtime

from svmtune import SVC, export


@pytest.mark.filterwarnings("ignore:.*no likely date")
def test_onnx_and_c_read_codes_for_no_date_as_gaps(tmp_path):
    days = [*pd.date_range("2018-01-01", periods=60, freq="13D").strftime("%Y-%m-%d")]
    frame = pd.DataFrame({"x": [*days, *["9999-12-31", "1900-01-01"] * 3]})
    model = SVC(kernel="rbf").fit(frame, np.arange(66) // 30 % 2)
    seconds = np.array(frame.x.tolist(), "M8[s]").astype(float)[:, None]
    _, margins = runtime(*export(model, tmp_path / "m.onnx", to="onnx")).run(None, {"X": seconds})
    np.testing.assert_allclose(margins, model.decision_function(frame), atol=1e-7)
    assert_agrees(compiled(*export(model, tmp_path / "m.c", to="c")), model, frame, seconds)
