"""Curves of Cox and Kaplan-Meier fits, and their errors, against the definition."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from jaxsurv.frame.splines import natural_spline
from tests.dense import DenseCox
from tests.support import messy_cohort, simulate, table

TIMES = np.array([0.5, 1, 2.5, 4, 7])
OUTCOME = "Surv(start, time, event)"


def fit_both(seed, robust, ties="efron", varying=False):
    data = messy_cohort(seed, rows=90)
    terms = "b + tt(a, df=2, knots=4)" if varying else "b + a"
    formula = f"{OUTCOME} ~ {terms} + strata(site) + cluster(id)"
    fit = js.fit(formula, data, js.Cox(ties), weights="w", robust=robust)
    if not varying:
        return data, fit, DenseCox(data, ["b", "a"], ties == "efron")
    ends = data.time[data.event].agg(["min", "max"]).to_numpy()

    def factor(time):
        return np.append([1, 1], natural_spline(np.array([time]), np.array([4.0]), ends))

    return data, fit, DenseCox(data, ["b", "a", "a", "a"], ties == "efron", factor)


def agrees(estimate, dense, quantity, fit, robust):
    coef = fit.coef.to_numpy()
    with jax.enable_x64(True):
        assert_allclose(estimate, quantity(coef, dense.jumps(coef, dense.weights)), atol=1e-10)
        assert_allclose(estimate.std_error, dense.errors(quantity, coef, robust), atol=1e-7)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("ties", "varying"), [("efron", False), ("breslow", False), ("efron", True)]
)
def test_rows_averages_and_contrasts_follow_the_definition(robust, ties, varying):
    data, fit, dense = fit_both(1, robust, ties, varying)
    with jax.enable_x64(True):
        assert_allclose(dense.score(fit.coef.to_numpy()), 0, atol=1e-8)
        assert_allclose(
            fit.model_covariance, np.linalg.inv(dense.information(fit.coef.to_numpy())), 1e-6
        )

    def rows(coef, jumps, times=TIMES):
        return jnp.exp(-dense.cumulative_hazard(coef, jumps, dense.x[:4], data.site[:4], times))

    def arms(coef, jumps, times=TIMES):
        settings = (np.column_stack([np.full(len(data), b), dense.x[:, 1:]]) for b in (0, 1))
        each = [dense.cumulative_hazard(coef, jumps, x, data.site, times) for x in settings]
        return dense.weights @ jnp.exp(-jnp.stack(each)) / dense.weights.sum()

    def area(curves):
        return lambda *at: curves(*at, np.arange(6)) @ np.array([1, 1, 1, 1, 1, 0.5])

    patients, average = fit.predict(data.head(4)), fit.marginal(at={"b": [0, 1]})
    for estimate, quantity in [
        (patients.survival(TIMES), rows),
        (patients.survival(TIMES).difference(0), lambda *at: rows(*at)[1:] - rows(*at)[:1]),
        (patients.rmst(5.5), area(rows)),
        (average.risk(TIMES), lambda *at: 1 - arms(*at)),
        (average.cumulative_hazard(TIMES), lambda *at: -jnp.log(arms(*at))),
        (average.rmst(5.5).ratio(0), lambda *at: area(arms)(*at)[1:] / area(arms)(*at)[:1]),
    ]:
        agrees(estimate, dense, quantity, fit, robust)
    assert_allclose(patients.distr[:, None].survival(TIMES), patients.survival(TIMES))
    assert_allclose(patients.distr.rmst(5.5), patients.rmst(5.5))
    assert_allclose(patients.distr.median(), patients.median())


@pytest.mark.parametrize("seed", range(3))
def test_kaplan_meier_sandwich_errors_are_the_infinitesimal_jackknife(seed, x64):
    data = messy_cohort(seed).assign(start=lambda rows: rows.start.clip(upper=4))
    fit = js.fit(f"{OUTCOME} ~ site + cluster(id)", data, js.KaplanMeier(), weights="w")
    dense = DenseCox(data, ["a"], efron=False)
    first = ~pd.DataFrame([dense.site, dense.time]).T.duplicated().to_numpy()
    events, at_risk = (dense.dying[first] > 0) * 1.0, dense.at_risk[first]
    past = (dense.site[first] == np.arange(2)[:, None, None]) & (
        dense.time[first] <= TIMES[:, None]
    )

    def survival(w):
        return jnp.prod(1 - past * (events @ w) / (at_risk @ w), axis=-1)

    member = data.id.to_numpy()[:, None] == np.unique(data.id)
    errors = np.linalg.norm(jax.jacfwd(survival)(dense.weights) * dense.weights @ member, axis=-1)
    assert_allclose(fit.survival(TIMES), survival(dense.weights))
    assert_allclose(fit.survival(TIMES).std_error, errors, atol=1e-9)


@pytest.mark.parametrize("strata", ["", "+ strata(site)"])
def test_large_averages_from_nodes_equal_the_mean_of_the_rows(strata, monkeypatch):
    x, time, event = simulate(rows=2500)
    data = pd.DataFrame(
        {"a": x[:, 0], "b": x[:, 1], "time": time.round(), "event": event, "site": x[:, 0] > 1}
    )
    fit, times = js.fit(f"Surv(time, event) ~ a + b {strata}", data, js.Cox()), [1, 5, 20, 40]
    found = []
    for small in (0, 2**40):
        monkeypatch.setattr("jaxsurv.estimands.steps.average._SMALL_JOB", small)
        arms = fit.marginal(at={"b": [-6, 0]}, covariates="sampled")
        estimates = [
            arms.cumulative_hazard(times),
            arms.rmst(times),
            arms.hazard(times),
            arms.median(),
        ]
        found.append(np.concatenate([np.ravel([e.value, e.std_error]) for e in estimates]))
    assert_allclose(*found, rtol=1e-8)
    rows = fit.predict(data.assign(b=0)).survival(times).value
    sampled, fixed = arms.survival(times), fit.marginal(at={"b": 0}).survival(times)
    assert_allclose(fixed.value[0], rows.mean(axis=0))
    assert_allclose(
        sampled.std_error[1] ** 2, fixed.std_error[0] ** 2 + rows.var(axis=0) / len(rows)
    )


def test_individual_averages_are_means_of_the_rows_own_answers():
    lung = table("lung")
    fit = js.fit("Surv(time, event) ~ age + sex", lung, js.Cox())
    average, rows = fit.marginal(lung.head(20), average="individual"), fit.predict(lung.head(20))
    for ask in (lambda c: c.median(), lambda c: c.hazard(200), lambda c: c.cumulative_hazard(200)):
        assert_allclose(ask(average).value, ask(rows).value.mean())
        assert 0.5 < ask(average).std_error[0] / ask(rows).std_error.mean() <= 1


def test_median_limits_are_where_the_band_crosses_one_half():
    colon = table("colon")
    fit = js.fit("Surv(time, status) ~ rx + nodes", colon, js.Cox())
    times = np.unique(colon.time[colon.status == 1])
    for curves in (fit.predict(colon.head(6)), fit.marginal(at={"rx": ["Obs", "Lev+5FU"]})):
        below = np.array(curves.survival(times).interval(0.9)) <= 0.5
        wanted = np.where(below.any(axis=-1), times[below.argmax(axis=-1)], np.inf)
        assert_allclose(curves.median().interval(0.9), wanted)


def test_the_smoothed_hazard_recovers_the_true_one():
    x, time, event = simulate(rows=40_000, columns=1)
    fit = js.fit("Surv(time, event) ~ x", {"x": x[:, 0], "time": time, "event": event}, js.Cox())
    times = np.array([3.0, 8, 15])
    hazard = fit.predict({"x": 0}).hazard(times)
    assert hazard.name == "Smoothed hazard"
    assert np.all(np.abs(hazard.value - js.Weibull(1.4, 10.0).hazard(times)) < 3 * hazard.std_error)
    assert np.all(hazard.std_error < 0.03 * hazard.value)


def test_rows_with_missing_values_get_nan_and_unseen_strata_are_refused():
    fit = js.fit("Surv(time, status) ~ karno + strata(celltype, trt)", table("veteran"), js.Cox())
    rows = pickle.loads(pickle.dumps(fit)).predict(
        {"karno": [50, None, 50], "celltype": ["large", "large", None], "trt": 1}
    )
    for estimate in (rows.survival(0), rows.median(), rows.rmst(50), rows.hazard(50)):
        assert np.isnan([estimate.value, estimate.std_error]).tolist() == [[False, True, True]] * 2
    with pytest.raises(ValueError, match=r"`trt`.*found '3'"):
        fit.predict({"karno": 50, "celltype": "large", "trt": 3})


def test_a_time_varying_effect_is_recovered():
    rng = np.random.default_rng(0)
    x, total = rng.integers(2, size=6000), rng.exponential(size=6000)
    time = np.where(
        x, -np.log1p(-np.minimum(total / np.e, 0.99)), total
    )  # The ratio is exp(1 - t).
    data = {"x": x, "time": np.minimum(time, 2), "event": time < 2}
    fit = js.fit("Surv(time, event) ~ tt(x)", data, js.Cox())
    ratio = fit.hazard_ratio([0.15, 1.5])
    assert (
        np.all(np.abs(ratio.value - np.exp([0.85, -0.5])) < 3 * ratio.std_error)
        and fit.ratios().empty
    )
    assert_allclose(fit.predict({"x": [0, 1]}).survival(1), np.exp([-1, 1 - np.e]), atol=0.02)
    assert abs(fit.residuals().sum()) < 1e-8 and len(fit.residuals("score")) == 6000


def test_a_monotonic_effect_is_the_factor_when_that_is_monotonic():
    colon = table("colon")
    fits = [
        js.fit(f"Surv(time, status) ~ age + {t}", colon, js.Cox()) for t in ("mo(extent)", "extent")
    ]
    first, second = (fit.predict(colon.head(20)).survival([500, 2000]) for fit in fits)
    assert_allclose([first.value, first.std_error], [second.value, second.std_error], rtol=1e-6)
    assert_allclose(*(fit.test_proportional_hazards().summary() for fit in fits), rtol=1e-6)


def test_robust_tests_do_not_count_copies_of_a_subject_twice():
    lung = table("lung").assign(id=lambda rows: rows.index)
    found = []
    for data in (lung, pd.concat([lung] * 3)):
        fit = js.fit("Surv(time, event) ~ age + sex + cluster(id)", data, js.Cox("breslow"))
        logrank = js.logrank("Surv(time, event) ~ sex + cluster(id)", data)
        found.append(
            [
                *fit.test_proportional_hazards().summary().statistic,
                *fit.tests().statistic,
                logrank.statistic,
            ]
        )
    assert_allclose(*found)
    assert_allclose(found[0][-1], js.logrank("Surv(time, event) ~ sex", lung).statistic, rtol=0.15)
