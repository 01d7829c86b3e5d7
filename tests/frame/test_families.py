"""Families beyond the Weibull, from tables: posteriors, averages and printed fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import Gamma, Normal

import jaxsurv as js
from tests.support import table

LUNG, FORMULA = table("lung"), "Surv(time, event) ~ age + sex"


@pytest.mark.parametrize(
    "model",
    [
        js.Parametric(js.GeneralizedGamma),
        js.Parametric(js.PiecewiseExponential),
        js.Parametric(js.RoystonParmar, knots=1, scale="odds"),
    ],
    ids=str,
)
def test_posteriors_are_near_the_fits_and_their_averages_are_those_of_the_rows(model):
    fit = js.fit(FORMULA, LUNG, model)
    post = js.sample(FORMULA, LUNG, model, draws=500, target_accept=0.95, progress=False)
    errors = fit.summary().std_error
    assert np.abs((post.coef - fit.coef) / errors).max() < 0.5
    assert_allclose(post.summary().sd, errors, rtol=0.2)
    times = np.linspace(10, 900, 12)
    rows = post.predict(LUNG.assign(sex=2)).survival(times).draws
    assert_allclose(post.marginal(at={"sex": [2]}).survival(times).draws[:, 0], rows.mean(1), 1e-8)


def test_priors_are_on_the_printed_parameters_in_the_units_of_the_data():
    mgus = table("mgus2")
    formula, model = "Surv(age, age + futime / 12, death) ~ 1", js.Parametric(js.GompertzMakeham)
    priors = {"makeham": Gamma(4e4, 4e6), "alpha:intercept": Normal(-8, 0.003)}
    post = js.sample(formula, mgus, model, priors=priors, draws=500, progress=False)
    table_ = post.baseline().parameters()
    assert_allclose(table_.estimate[["alpha", "makeham"]], [np.exp(-8), 0.01], rtol=2e-3)
    assert_allclose(table_.std_error["makeham"], 5e-5, rtol=0.1)
    prior = {"shape": Normal(2e-3, 1e-6)}
    post = js.sample(FORMULA, LUNG, js.Parametric(js.Gompertz), priors=prior, progress=False)
    assert_allclose(post.summary().loc["shape:Intercept", ["mean", "sd"]], [2e-3, 1e-6], rtol=0.05)


def test_a_printed_fit_names_its_ratios_its_knots_and_a_parameter_at_its_bound():
    fit = js.fit(FORMULA, LUNG, js.Parametric(js.GompertzMakeham))
    assert "hazard_ratio" in repr(fit) and "makeham is 0" in repr(fit)
    own, terms = fit.baseline().parameters(), fit.summary()
    assert_allclose(own.estimate, np.exp(terms.estimate[2:]))
    assert_allclose(own.conf_high, np.exp(terms.conf_high[2:]))
    assert own.loc["makeham"].isna().tolist() == [False, True, True, True]
    spline = js.fit(FORMULA, LUNG, js.Parametric(js.RoystonParmar, knots=1, scale="odds"))
    assert "odds_ratio" in repr(spline) and "knots are at 5, 226, 883" in repr(spline)
    assert_allclose(spline.predict(LUNG).parameter("gamma0").value, spline.predict(LUNG).lp)


def test_a_spline_that_falls_is_reported_and_an_empty_piece_is_named():
    data = {"time": np.r_[np.linspace(1, 2, 40), np.linspace(300, 600, 40)]}
    with pytest.warns(js.JaxsurvWarning, match="spline falls at some times for 80 of 80 rows"):
        fit = js.fit("Surv(time) ~ 1", data, js.Parametric(js.RoystonParmar, knots=[2.1, 290]))
    assert not np.any(np.diff(fit.baseline().survival(np.geomspace(1, 600, 50)).value) > 0)
    with pytest.raises(js.FitError, match=r"'rate5:Intercept'.*fewer `cuts`"):
        js.fit(FORMULA, LUNG, js.Parametric(js.PiecewiseExponential, cuts=[100, 200, 300, 900]))
