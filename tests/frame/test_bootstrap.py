"""A bootstrap is refits to resampled rows, and gives the estimates of its fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsurv as js
from tests.support import WEIBULL, messy_cohort, pbc, table

LUNG, FORMULA = table("lung"), "Surv(time, event) ~ age + sex"


def counts(seed, replicate, units):
    return np.bincount(
        np.random.default_rng([seed, replicate]).integers(units, size=units), None, units
    )


def test_refits_are_fits_to_resampled_rows_and_compile_once(compilations):
    fit = js.fit(FORMULA, LUNG, WEIBULL)
    compilations.clear()
    boot = js.bootstrap(fit, 600, seed=4)
    again = js.bootstrap(fit, 600, seed=5)
    assert len(compilations) == 1 and boot.failed == 0 and not boot.draws.equals(again.draws)
    for replicate in (0, 599):
        rows = LUNG.loc[LUNG.index.repeat(counts(4, replicate, 228))]
        assert_allclose(boot.draws.loc[replicate], js.fit(FORMULA, rows, WEIBULL).coef, rtol=1e-8)
    sandwich = js.fit(FORMULA, LUNG, WEIBULL, robust=True)
    assert_allclose(boot.summary().std_error, sandwich.summary().std_error, rtol=0.12)
    ours, theirs = (m.marginal(at={"sex": [1, 2]}).median().ratio(1) for m in (boot, sandwich))
    assert_array_equal(ours.value, theirs.value)
    assert_allclose(ours.interval(), np.quantile(ours.draws, [0.025, 0.975], axis=0))
    assert_allclose(ours.std_error, theirs.std_error, rtol=0.12)
    assert_array_equal(boot.predict(LUNG).distr.scale, fit.predict(LUNG).distr.scale)


def test_whole_weights_are_resampled_as_the_rows_that_they_count():
    fit = js.fit(FORMULA, LUNG, WEIBULL, weights=np.full(228, 25))
    assert_allclose(js.bootstrap(fit, 600).summary().std_error, fit.summary().std_error, rtol=0.2)


@pytest.mark.parametrize("model", [js.Cox(ties="breslow"), js.KaplanMeier()], ids=str)
def test_step_curves_are_refitted_by_cluster(model):
    data = messy_cohort(1, 150)
    terms = "a + b + strata(site)" if isinstance(model, js.Cox) else "site"
    formula, new = f"Surv(start, time, event) ~ {terms}", data[:4]
    fit = js.fit(formula, data, model, weights="w")
    boot, (cluster, found) = js.bootstrap(fit, 20, cluster=data.id), data.id.factorize()
    estimate = boot.predict(new).survival([2, 6])
    assert_array_equal(estimate.value, fit.predict(new).survival([2, 6]).value)
    weights = data.w * counts(0, 7, len(found))[cluster]
    wanted = js.fit(formula, data, model, weights=weights).predict(new).survival([2, 6])
    assert_allclose(estimate.draws[7], wanted.value, rtol=1e-7)


def test_a_logistic_model_draws_subjects_and_estimates_its_weights_again():
    visits, formula = pbc(), "Surv(futime, death) ~ day + log_bili"
    model = js.PartlyConditional(js.Logistic([365]), id="id", time="day")
    fit = js.fit(formula, visits, model)
    boot, weights = js.bootstrap(fit, 4), counts(0, 2, 312)[visits.id - 1]
    wanted = js.fit(formula, visits, model, weights=weights)
    assert_allclose(boot[365].draws.loc[2], wanted[365].coef, rtol=1e-7)
    assert_array_equal(*(m.predict(visits[:2]).risk(365).value for m in (boot, fit)))
    with pytest.raises(ValueError, match="must hold whole subjects"):
        js.bootstrap(fit, cluster=visits.day > 0)


def test_knots_stay_and_failed_refits_are_counted_and_left_out():
    model = js.Parametric(js.PiecewiseExponential, cuts=[100, 200, 300, 850])
    fit = js.fit(FORMULA, LUNG, model)
    with pytest.warns(js.JaxsurvWarning, match=r"of 30 refits failed"):
        boot = js.bootstrap(fit, 30)
    late = ((LUNG.time > 850) & (LUNG.event == 1)).to_numpy()
    kept = [i for i in range(30) if counts(0, i, 228)[late].any()]
    assert list(boot.draws.index) == kept and boot.failures.sum() == boot.failed == 30 - len(kept)
    assert_array_equal(boot.knots, fit.knots)


@pytest.mark.parametrize("encoder", [None, js.MLP((8,))], ids=["linear", "neural"])
def test_mtlr_gets_intervals_around_its_own_curves(encoder):
    model = js.MTLR(4, l2=0.1, encoder=encoder, training=js.Training(epochs=5))
    fit = js.fit(FORMULA, LUNG, model)
    estimate = js.bootstrap(fit, 8).predict(LUNG[:2]).probabilities()
    assert_array_equal(estimate.value, fit.predict(LUNG[:2]).probabilities().value)
    assert_allclose(estimate.draws.sum(axis=-1), 1, rtol=1e-5)
    assert estimate.std_error.min() > 1e-3
