"""The manual's code and the examples run as they are written."""

import re
import runpy

import matplotlib.pyplot as plt
import pytest

import jaxsurv as js
from jaxsurv.frame.studies.running import study
from tests.support import ROOT

BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_runs_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    (tmp_path / "page.py").write_text("\n".join(BLOCK.findall(text)), encoding="utf-8")
    runpy.run_path("page.py")
    plt.close("all")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_reference_is_that_of_the_docstrings():
    script = runpy.run_path(str(ROOT / "docs" / "reference.py"))
    assert script["page"]() == script["PAGE"].read_text(encoding="utf-8"), "Run make reference."


def test_the_colon_example_prints_both_models_and_saves_four_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "colon_weibull.py"))
    printed = capsys.readouterr().out
    for heading in ("mo(extent)[serosa]", "Median survival time", "Restricted mean survival time"):
        assert printed.count(heading) == 2
    assert len(list((tmp_path / "figures").glob("*.png"))) == 4


def test_the_neural_example_beats_the_linear_model_and_saves_two_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(ROOT / "examples" / "neural_mtlr.py"))
    neural, linear = (found[name].evaluate(found["test"]) for name in ("neural", "linear"))
    assert neural.concordance > linear.concordance + 0.1
    assert len(list((tmp_path / "figures").glob("*.png"))) == 2


def test_the_pbc_example_prints_both_models_and_saves_five_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "pbc_dynamic_prediction.py"))
    assert capsys.readouterr().out.count("Risk for each id") == 2
    assert len(list((tmp_path / "figures").glob("*.png"))) == 5


def test_the_comparison_finds_every_model_better_than_kaplan_meier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = runpy.run_path(str(ROOT / "examples" / "compare_models.py"))["by_fold"]
    means = scores.groupby("metric").mean()
    assert means.loc["integrated_brier"].idxmax() == "Kaplan-Meier"
    assert means.loc["concordance"].gt(0.6).tolist() == [False, True, True, True]


def test_the_study_finds_nominal_coverage_only_where_the_model_is_right(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Unoptimised code would take a minute over all the example's replicates.
    monkeypatch.setattr(js, "study", lambda *a, replicates, seed: study(*a, 1000, seed), False)
    table = runpy.run_path(str(ROOT / "examples" / "simulation_study.py"))["study"].summary()
    gaps = (table.coverage - 0.95).abs().groupby(table.method).max() / (0.95 * 0.05 / 1000) ** 0.5
    assert gaps["Weibull"] < 3 and gaps["Cox"] < 3 and gaps["Exponential"] > 8
    assert len(list((tmp_path / "figures").glob("*.png"))) == 2


def test_the_mortality_example_prints_the_law_and_saves_two_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "mortality_gompertz_makeham.py"))
    plt.close("all")
    assert "median age at death 79.2, mean 77.9" in capsys.readouterr().out
    assert len(list((tmp_path / "figures").glob("*.png"))) == 2
