"""Figures of Kaplan-Meier, Cox and partly conditional fits."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import pbc, table


@pytest.fixture(autouse=True)
def _close():
    yield
    plt.close("all")


def test_kaplan_meier_steps_marks_and_numbers_at_risk(tmp_path):
    lung = table("lung").assign(sex=lambda rows: rows.sex.map({1: r"$\oops$", 2: "b"}))
    fit = js.fit("Surv(time, event) ~ sex", lung, js.KaplanMeier())
    axes = fit.plot(times=[0, 365, 730], test=True, risk=True, save=tmp_path / "a.png")
    texts, (marks, steps) = [text.get_text() for text in axes.texts], axes.lines[2:]
    assert texts[0] == "Log-rank p = 0.0013; 95% intervals"
    assert texts[2:] == [r"\$\oops\$", "138", "35", "7", "b", "90", "30", "6"]
    assert steps.get_drawstyle() == "steps-post" and steps.get_xdata()[-1] == 965
    assert_allclose(steps.get_ydata(), fit.risk(steps.get_xdata()).value[1])
    assert_allclose(marks.get_xdata(), np.unique(lung.query("sex == 'b' and event == 0").time))
    assert fit.survival([0, 100, 300]).plot().lines[0].get_drawstyle() == "steps-post"


def test_the_row_of_a_subject_that_goes_on_is_not_marked_as_censored():
    data = {"a": [1, 2, 1, 1], "b": [2, 5, 3, 4], "e": [0, 0, 1, 0]}
    axes = js.fit("Surv(a, b, e) ~ 1", data, js.KaplanMeier()).plot(times=[1, 4])
    assert list(axes.lines[0].get_xdata()) == [4, 5]
    assert [text.get_text() for text in axes.texts[-2:]] == ["3", "2"]


def test_the_smooth_of_schoenfeld_residuals_shows_a_fading_effect():
    fit = js.fit("Surv(time, status) ~ celltype + karno", table("veteran"), js.Cox())
    test = fit.test_proportional_hazards()
    points, smooth, level = test.plot("karno").lines
    assert_allclose([points.get_ydata().mean(), level.get_ydata()[0]], fit.coef["karno"])
    assert smooth.get_ydata()[0] < 1.5 * fit.coef["karno"] < 4 * smooth.get_ydata().max()
    assert len(test.plot("celltype")) == 3


def test_a_patients_figure_shows_only_the_past():
    visits, model = pbc(), js.PartlyConditional(js.Cox(), id="id", time="day")
    fit = js.fit("Surv(futime, death) ~ day + age + blup(log_bili) + albumin", visits, model)
    smoothed, plain, risk = fit.plot_patient(visits, id=4, landmark=800, horizon=1000)
    past = visits.query("id == 4 and day <= 800")
    assert_allclose(smoothed.lines[0].get_ydata(), past.log_bili)
    assert_allclose(smoothed.lines[1].get_ydata(), fit.markers["blup(log_bili)"].predict(past).blup)
    assert_allclose(plain.lines[0].get_ydata(), past.albumin)
    assert_allclose(risk.lines[0].get_ydata()[-1], fit.predict(past, landmark=800).risk(1000).value)
