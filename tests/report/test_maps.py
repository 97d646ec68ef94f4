"""The page of a learned kernel: its landscape, and each important column's map."""

import numpy as np
import pandas as pd
import pytest
from commands import svmtune
from matplotlib.figure import Figure
from pages import Page

from svmtune import load, report
from svmtune.report import page
from svmtune.report.map_plots import draw_map

ODD_NAME, ODD_CITY = "<script>age 猫", r"$\x{$ 猫"


@pytest.fixture(scope="module")
def table():
    random, n_rows = np.random.default_rng(0), 400
    income, age = np.exp(random.normal(10, 1.6, n_rows)).round(), random.uniform(18, 80, n_rows)
    day, city = random.integers(1500, size=n_rows), random.choice([ODD_CITY, "a", "b"], n_rows)
    words = random.choice(["good", "fine", "late", "broken", "nice", "slow"], (n_rows, 4))
    y = np.tanh(np.log(income) - 10) + 2 * (age > 60) + 2 * (day > 1000) + 2 * (city == ODD_CITY)
    columns = {
        "income": income,
        ODD_NAME: np.where(np.arange(n_rows) < 12, np.nan, age.round()),
        "joined": np.datetime64("2019-01-01") + day,
        "city": city,
        "note": [*map(" ".join, words)],
        "y": y + 2 * (words == "broken").any(axis=1),
    }
    return pd.DataFrame(columns)


@pytest.fixture
def maps_of(table, tmp_path, monkeypatch):
    """Run the command, and return what it drew by name, and its page."""
    drawn, column_maps = [], page.column_maps
    monkeypatch.setattr(
        page, "column_maps", lambda *given: drawn.append(column_maps(*given)) or drawn[-1]
    )

    def run(*options):
        table.to_csv(tmp_path / "data.csv", index=False)
        outputs = "--report", tmp_path / "page.html", "-o", tmp_path / "model"
        reading = "--free-text", "note", "--time", "none"
        run = svmtune("tune", tmp_path / "data.csv", "--cv", 2, *reading, *outputs, *options)
        assert (run.exit_code, run.stderr) == (0, "")
        return {each.name: each for each in drawn[0].plots}, Page(tmp_path / "page.html")

    return run


def test_each_kind_of_column_is_drawn_in_its_own_units(maps_of, table, tmp_path):
    plots, written = maps_of()
    assert set(plots) == set(table) - {"y"}
    assert plots["income"].log_unit
    assert plots["income"].values.tolist() == sorted(table.income)
    assert plots["city"].weights[0][0] == ODD_CITY
    assert "broken" in dict(plots["note"].weights[:2])
    age = plots[ODD_NAME]
    assert len(age.values) == table[ODD_NAME].count()
    flat, steep = np.diff(np.interp([[25, 45], [50, 70]], age.values, age.mapped)).ravel()
    assert 0 < flat < steep
    draw_map(plots["joined"], 1, ax := Figure().subplots())
    assert [each.get_text()[:4] for each in ax.get_xticklabels()] == ["2019", "2021", "2022"]

    assert "script" not in {tag for tag, _ in written.tags}
    for words in (ODD_NAME, "not the effect on the prediction", "a value of C", "no gamma"):
        assert words in written.text
    assert "scores here are coarse" not in written.text
    search = load(tmp_path / "model")
    assert report.plot_landscape(search, Figure().subplots()).get_ylabel() == "CV r2"


def test_selected_columns_keep_their_names_and_units(maps_of, table):
    plots, _ = maps_of("--kernel", "learned", "--select", 8)
    assert plots[ODD_NAME].values[[0, -1]].tolist() == table[ODD_NAME].agg(["min", "max"]).tolist()


def test_after_pca_the_components_are_drawn(maps_of):
    plots, written = maps_of("--kernel", "learned", "--pca", 3)
    assert sorted(plots) == ["component 1", "component 2", "component 3"]
    assert "combined first" in written.text


def test_the_map_for_another_kernel_is_drawn_too(maps_of):
    plots, written = maps_of("--space", "feature_weights=learned")
    assert ODD_NAME in plots
    assert "no gamma" not in written.text
