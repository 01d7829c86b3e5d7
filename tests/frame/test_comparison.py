"""Information criteria, tests of nested fits, LOO and the export to ArviZ."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import Normal
from scipy import stats

import jaxsurv as js
from tests.support import WEIBULL, colon_posterior, reference, table

LUNG, FORMULA = table("lung"), "Surv(time, event) ~ age + sex"
CASES = reference("parametric")


@functools.cache
def fitted(family, formula=FORMULA, **options):
    return js.fit(formula, LUNG, js.Parametric(getattr(js, family), **options))


def test_the_table_has_the_criteria_of_r_with_the_best_first():
    names = {"Exponential": 3, "Weibull": 4, "LogNormal": 4}
    found = js.compare({name: fitted(name) for name in names})
    assert list(found.index) == ["Weibull", "Exponential", "LogNormal"]
    for name, size in names.items():
        deviance = -2 * CASES[f"lung_survreg_{name.lower()}"]["loglik"]
        wanted = [size, deviance + 2 * size, deviance + size * np.log(228)]
        assert_allclose(found.loc[name, ["df", "aic", "bic"]], wanted, rtol=1e-10)
    assert_allclose(found.weight / found.weight.max(), np.exp(-found.aic_diff / 2))
    cox = js.fit(FORMULA, LUNG, js.Cox())
    assert_allclose(cox.bic - cox.aic, 2 * np.log(165) - 4)
    twice = js.fit(FORMULA, LUNG, WEIBULL, weights=np.full(228, 2))
    assert_allclose(twice.bic, js.fit(FORMULA, LUNG.loc[[*LUNG.index] * 2], WEIBULL).bic)


def test_likelihood_ratios_of_nested_terms_and_families():
    fits = fitted("RoystonParmar"), fitted("Weibull", "Surv(time, event) ~ 1"), fitted("Weibull")
    found, weibull = js.likelihood_ratio_test(*fits), CASES["lung_survreg_weibull"]
    logs = (
        weibull["loglik_intercept_only"],
        weibull["loglik"],
        CASES["lung_spline_hazard"]["loglik"],
    )
    assert_allclose(found.p_value[1:], stats.chi2.sf(2 * np.diff(logs), 2), rtol=1e-7)
    small, large = (js.fit(f, LUNG, js.Cox()) for f in ("Surv(time, event) ~ I(2 * sex)", FORMULA))
    assert js.likelihood_ratio_test(small, large).df.iloc[1] == 1


def test_makeham_against_gompertz_is_tested_on_the_boundary():
    formula, mgus = "Surv(age, age + futime / 12, death) ~ sex", table("mgus2")
    fits = (js.fit(formula, mgus, js.Parametric(f)) for f in (js.Gompertz, js.GompertzMakeham))
    test = js.likelihood_ratio_test(*fits).iloc[1]
    assert_allclose(test.p_value, stats.norm.sf(np.sqrt(test.statistic)))
    at_zero = js.likelihood_ratio_test(fitted("Gompertz"), fitted("GompertzMakeham"))
    assert at_zero.p_value.iloc[1] == 1


def test_comparisons_that_would_mislead_are_refused():
    weibull, cox = fitted("Weibull"), js.fit(FORMULA, LUNG, js.Cox())
    others = {
        "other outcomes": js.fit(FORMULA, LUNG[1:], WEIBULL),
        "a partial likelihood": cox,
        "not counts": js.fit(FORMULA, LUNG, WEIBULL, weights=np.full(228, 0.5)),
        "penalised": js.fit(FORMULA, LUNG, js.Cox(ridge=1)),
    }
    for message, other in others.items():
        with pytest.raises(ValueError, match=message):
            js.compare(weibull, other)
    pairs = {
        "not a special case": (fitted("LogNormal"), fitted("RoystonParmar")),
        "cannot express": (fitted("Exponential", "Surv(time, event) ~ log(age) + sex"), weibull),
        "same number": (fitted("Gompertz"), weibull),
        "sandwich": (fitted("Exponential"), js.fit(FORMULA, LUNG, WEIBULL, robust=True)),
    }
    for message, pair in pairs.items():
        with pytest.raises(ValueError, match=message):
            js.likelihood_ratio_test(*pair)


def test_wald_tests_of_terms():
    veteran = table("veteran")
    fit = js.fit("Surv(time, status) ~ celltype + karno", veteran, WEIBULL)
    tests, (coef, covariance) = fit.wald_test(), (fit.coef[1:4], fit.covariance.iloc[1:4, 1:4])
    assert_allclose(tests.statistic["celltype"], coef @ np.linalg.solve(covariance, coef))
    assert_allclose(tests.p_value["karno"], fit.summary().p_value["karno"])
    assert fit.wald_test("celltype", "karno").df.item() == 4
    levels = js.fit("Surv(time, status) ~ 0 + celltype + karno", veteran, WEIBULL)
    assert_allclose(levels.wald_test(), tests, rtol=1e-6)
    with pytest.raises(ValueError, match="no term 'age'"):
        fit.wald_test("age")


@pytest.mark.filterwarnings("ignore:Pareto k is above 0.7 for [12] of")
def test_loo_of_the_colon_models_matches_brms():
    cases = reference("colon_bayes")
    posteriors = {name: colon_posterior(name == "weibull_shape_scale") for name in cases}
    found = js.compare(posteriors)
    assert found.index[0] == "weibull_shape_scale" and 1 < found.se_diff.iloc[1] < 4
    for name, case in cases.items():
        own, wanted = found.loc[name], case["loo"]
        # Between seeds, elpd_loo and p_loo have a standard deviation of 0.15, and k one of 0.1.
        assert_allclose([own.elpd_loo, own.p_loo], [wanted["elpd_loo"], wanted["p_loo"]], atol=0.8)
        assert_allclose(own.se, wanted["elpd_loo_se"], rtol=1e-3)
        assert abs(own.max_pareto_k - wanted["max_pareto_k"]) < 0.45


def test_loo_is_the_exact_one_of_a_conjugate_model_with_weights_as_repeats():
    time, event, counts = (
        LUNG.time[:60] * (LUNG.index[:60] > 1),
        LUNG.event[:60],
        np.resize([1, 2], 60),
    )
    data = {"time": time, "event": event * (time > 0)}
    model, flat = js.Parametric(js.Exponential, "ph"), {"intercept": Normal(0, 1000)}
    post = js.sample("Surv(time, event) ~ 1", data, model, weights=counts, priors=flat)
    shape, rate = counts @ data["event"] - data["event"], counts @ time - time
    others = stats.lomax(shape, scale=rate)
    wanted = np.where(data["event"], others.logpdf(time), others.logsf(time))
    assert_allclose(post.loo().pointwise.elpd_loo, wanted, atol=0.02)
    assert_allclose(post.loo().elpd_loo, counts @ wanted, atol=0.15)


def test_the_export_has_the_groups_that_arviz_reads():
    post = colon_posterior(True)
    tree = post.to_arviz()
    assert_allclose(tree["posterior"]["age"].values.ravel(), post.draws["age"])
    assert tree["sample_stats"]["diverging"].shape == (4, 1000)
    rows, colon = tree["log_likelihood"]["time"], table("colon")
    curves = post.predict(colon[:1])
    hazard, alive = (f(colon.time[0]).draws[0] for f in (curves.hazard, curves.survival))
    assert rows.shape == (4, 1000, 888)
    assert_allclose(rows[0, 0, 0], np.log(hazard ** colon.status[0] * alive))
