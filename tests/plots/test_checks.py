"""What the checking figures draw."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from jaxsurv.nonparametric.turnbull import turnbull
from tests.support import WEIBULL, colon_posterior, table

LUNG, FORMULA = table("lung"), "Surv(time, event) ~ age + sex"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_fitted_curve_is_the_groups_average_over_its_kaplan_meier_curve():
    fit, women = js.fit(FORMULA, LUNG, WEIBULL), LUNG[LUNG.sex == 2]
    observed, own, cox = fit.plot_fit("sex", others={"$Cox": js.fit(FORMULA, LUNG, js.Cox())})[
        1
    ].lines
    curve = js.fit("Surv(time, event) ~ 1", women, js.KaplanMeier()).table()
    assert_allclose(observed.get_xydata()[1:-1], curve[["time", "survival"]])
    assert_allclose(own.get_ydata(), fit.marginal(women).survival(own.get_xdata()).value[0])
    assert np.abs(cox.get_ydata() - own.get_ydata()).max() < 0.06
    with pytest.raises(ValueError, match=r"by=data\['inst'\]"):
        fit.plot_fit("inst")


def test_a_right_model_follows_the_curves_and_the_diagonal_under_delayed_entry():
    rng = np.random.default_rng(0)
    x, entry = rng.normal(size=2000), rng.uniform(1, 8, 2000)
    life = js.Weibull(2.0, 8 * np.exp(0.5 * x)).given(entry).quantile(rng.random(2000))
    data = {"x": x, "entry": entry, "time": np.minimum(life, entry + 4), "event": life < entry + 4}
    fit = js.fit("Surv(entry, time, event) ~ x", data, WEIBULL)
    observed, own = fit.plot_fit(start=2).lines
    assert np.abs(np.interp(own.get_xdata(), *observed.get_data()) - own.get_ydata()).max() < 0.04
    residual, total = fit.plot_residuals().lines[0].get_data()
    assert np.abs(total - residual)[residual < 1].max() < 0.08
    assert abs(fit.residuals().sum()) < 1e-6 and abs(fit.residuals() @ x) < 1e-6


def test_residuals_of_intervals_satisfy_the_score_equations():
    data = table("lung_coarsened")
    fit = js.fit('Surv(lower, upper, type="interval2") ~ age + sex', data, WEIBULL)
    assert_allclose(fit.residuals() @ data[["age", "sex"]], 0, atol=1e-6)
    assert fit.plot_fit().get_legend().texts[0].get_text() == "Turnbull"


def test_turnbull_is_kaplan_meier_for_exact_rows_and_isotonic_for_current_status():
    y = js.Surv(LUNG.time, LUNG.event, entry=np.minimum(LUNG.age, LUNG.time / 2))
    time, alive = turnbull(y, np.ones(228))
    assert_allclose(alive, js.KaplanMeier().distribution(y).survival(time), atol=1e-5)
    seen, dead = np.repeat([1.0, 2, 3], 4), np.array([0, 0, 0, 1, 1, 1, 1, 0, 0, 1, 1, 0], bool)
    y = js.Surv.interval(np.where(dead, 0, seen), np.where(dead, seen, np.inf))
    assert_allclose(turnbull(y, np.ones(12))[1], [0.75, 0.375, 0.375], atol=1e-4)


def test_simulated_curves_scatter_about_the_posterior_curve_and_keep_the_censoring():
    post = colon_posterior(True)
    *simulated, observed = post.plot_predictive_check(draws=60).lines
    at = np.array([np.interp([1000, 2000], *line.get_data()) for line in simulated])
    assert_allclose(at.mean(axis=0), post.marginal().survival([1000, 2000]).value[0], atol=0.012)
    assert_allclose(at.std(axis=0), 2**0.5 * 0.015, rtol=0.4)
    events = np.mean([len(line.get_xdata()) - 2 for line in simulated])
    assert len(simulated) == 60 and abs(events - 430) < 15 and observed.get_color() == "0.2"


def test_traces_and_forests_show_the_draws_and_the_ratios():
    post = colon_posterior(True)
    panels = post.plot_trace(["age", "nodes"])
    assert_allclose(panels[1].lines[2].get_ydata(), post.draws.nodes[2])
    forest, ratios = post.plot_forest(), post.ratios()
    assert_allclose(forest.lines[1].get_xdata(), ratios.iloc[:, 0])
    assert (
        forest.get_xlabel().startswith("Ratio of mean lifetimes") and forest.get_xscale() == "log"
    )
    with pytest.raises(ValueError, match="no term"):
        post.plot_trace("weight")
