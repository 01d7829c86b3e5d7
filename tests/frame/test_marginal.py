import copy
import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jaxsurv as js
from jaxsurv.estimands import marginal
from jaxsurv.frame import estimate
from tests.support import ARMS, WEIBULL, OwnLogLogistic, colon_posterior, simulate, table

COLON = table("colon")
TIMES = np.array([0, 1e-6, 30, 365, 3000, 1e5, 1e7])
VERBS = {
    "survival": TIMES,
    "risk": TIMES,
    "hazard": TIMES,
    "cumulative_hazard": TIMES,
    "rmst": TIMES,
    "quantile": [0, 1e-8, 0.5, 0.999999],
}


@pytest.fixture(scope="module")
def fit():
    return js.fit(
        "Surv(time, status) ~ rx * sex + nodes", COLON, WEIBULL, ancillary={"shape": "adhere"}
    )


def with_draws(post, count, stretch=1.0):
    """A posterior cut down to a few draws, with its coefficients stretched."""
    post, params = (
        copy.copy(post),
        type(post.result.params)((k, v[:1, :count]) for k, v in post.result.params.items()),
    )
    params["coef"] = params["coef"] * stretch
    post.result = dataclasses.replace(post.result, params=params, diverging=np.zeros((1, count)))
    return post


def both_ways(monkeypatch, compute):
    results = []
    for threshold in (0, np.inf):
        monkeypatch.setattr(marginal, "_SMALL_JOB", threshold)
        results.append(compute())
    return results


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("stretch", [1, 3])
def test_nodes_equal_the_exact_sum_even_in_the_tails(verb, stretch, monkeypatch):
    post = with_draws(colon_posterior(True), 8, stretch)
    fast, exact = both_ways(
        monkeypatch, lambda: getattr(post.marginal(at={"rx": ARMS}), verb)(VERBS[verb]).draws
    )
    assert not np.isnan(exact).any()
    assert verb not in ("survival", "risk") or max(fast.max(), exact.max()) <= 1
    assert_allclose(fast, exact, rtol=1e-8)


@pytest.mark.parametrize(
    "model", [WEIBULL, js.Parametric(js.Exponential, "ph"), js.Parametric(OwnLogLogistic)], ids=repr
)
def test_interactions_and_shape_groups_equal_the_mean_of_predictions(model, monkeypatch):
    shape = {"shape": "adhere + rx"} if model.ancillary else None
    fit = js.fit(
        "Surv(time, status) ~ rx * sex + nodes + offset(age / 90)", COLON, model, ancillary=shape
    )
    weights, at = np.linspace(0, 1, 888), {"rx": ARMS[1:], "nodes": [1, 9]}

    def compute():
        arms = fit.marginal(at=at, weights=weights)
        return arms.survival([90, 2000]).value, arms.hazard([90, 2000]).value

    for survival, hazard in both_ways(monkeypatch, compute):
        for i, (rx, nodes) in enumerate(pd.MultiIndex.from_product(at.values())):
            rows = fit.predict(COLON.assign(rx=rx, nodes=nodes))
            alive = rows.survival([90, 2000]).value
            assert_allclose(survival[i], weights @ alive / weights.sum(), rtol=1e-8)
            assert_allclose(
                hazard[i],
                weights @ (alive * rows.hazard([90, 2000]).value) / (weights @ alive),
                rtol=1e-8,
            )


def test_the_median_halves_the_averaged_curve_and_individual_averages_are_means(fit):
    everyone, rows = fit.marginal(), fit.predict()
    assert_allclose(everyone.survival(everyone.median().value[0]).value, 0.5, rtol=1e-10)
    assert_allclose(fit.marginal(average="individual").median().value, rows.median().value.mean())
    assert_allclose(everyone.mean().value, rows.mean().value.mean())


def test_another_population_needs_neither_outcomes_nor_the_grids_columns(fit):
    other = pd.DataFrame({"sex": ["Male", "Female"], "nodes": [1, 8], "adhere": 0, "count": [3, 1]})
    weighted = fit.marginal(other, at={"rx": ARMS}, weights="count", covariates="sampled").risk(900)
    repeated = fit.marginal(other.iloc[[0, 0, 0, 1]], at={"rx": ARMS}, covariates="sampled").risk(
        900
    )
    pd.testing.assert_frame_equal(weighted.to_frame(), repeated.to_frame())


def test_sampled_covariates_add_the_variance_of_a_mean(fit):
    few = COLON.iloc[:40]
    fixed, sampled = (fit.marginal(few, covariates=c).survival(1825) for c in ("fixed", "sampled"))
    added = fit.predict(few).survival(1825).value.var() / 40
    assert_allclose(sampled.std_error**2, fixed.std_error**2 + added, rtol=1e-8)
    assert "treated as fixed" in repr(fixed) and "treated as sampled" in repr(sampled)
    post = colon_posterior(True)
    fixed, sampled = (post.marginal(few, covariates=c).survival(1825) for c in ("fixed", "sampled"))
    added = post.predict(few).survival(1825).draws.var(axis=1).mean() / 41
    assert_allclose(np.var(sampled.draws - fixed.draws), added, rtol=0.1)


def test_clusters_are_the_units_that_were_sampled():
    once = js.fit("Surv(time, status) ~ nodes", COLON, WEIBULL, robust=True)
    twice = js.fit("Surv(time, status) ~ nodes + cluster(id)", pd.concat([COLON] * 2), WEIBULL)
    wanted, got = (f.marginal(covariates="sampled").rmst(1825).std_error for f in (once, twice))
    assert_allclose(got, wanted, rtol=1e-7)


def test_delta_intervals_stay_in_range_and_cover_the_truth():
    hits = []
    for seed in range(300):
        x, time, event = simulate(seed, rows=120, columns=1)
        fit = js.fit("Surv(time, event) ~ x", {"time": time, "event": event, "x": x[:, 0]}, WEIBULL)
        low, high = np.squeeze(fit.marginal(covariates="sampled").survival([0.2, 8, 40]).interval())
        assert (low > 0).all() and (high < 1).all()
        z, weights = special.roots_hermitenorm(60)
        truth = (
            np.exp(-((np.c_[[0.2, 8, 40]] / 10 / np.exp(0.4 * z)) ** 1.4)) @ weights / weights.sum()
        )
        hits.append((low < truth) & (truth < high))
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.035)


def test_risk_mirrors_survival_and_time_zero_is_certain(fit):
    rows = fit.predict(COLON.iloc[:2])
    assert_allclose(
        rows.risk([0, 500]).interval(0.8), 1 - np.array(rows.survival([0, 500]).interval(0.8)[::-1])
    )
    assert_array_equal(fit.marginal().survival(0).interval(), 1)
    assert_array_equal(fit.marginal().survival(0).std_error, 0)


def test_contrasts_on_a_grid_compare_within_the_other_columns(fit):
    survival = fit.marginal(at={"rx": ARMS, "sex": ["Female", "Male"]}).survival([365, 1825])
    value, within = survival.value.reshape(3, 2, 2), survival.difference(reference="Obs")
    assert_allclose(within.value.reshape(2, 2, 2), value[1:] - value[:1])
    assert_allclose(
        survival.ratio({"rx": "Obs", "sex": "Female"}).value, survival.value[1:] / value[0, 0]
    )
    twice = within.difference("Female").to_frame()
    assert list(twice) == ["rx", "sex", "time", "estimate", "std_error", "conf_low", "conf_high"]
    assert_allclose(twice.estimate, np.ravel(np.diff(value[1:] - value[:1], axis=1)))
    with pytest.raises(ValueError, match=r"'Placebo' is not among.*'Obs'"):
        survival.ratio("Placebo")


def test_tiles_give_the_same_numbers_in_less_memory(fit, monkeypatch):
    def frames():
        posterior = with_draws(colon_posterior(True), 8).predict(COLON.iloc[:5])
        return [
            curves.survival([1, 400, 900]).ratio(0).to_frame()
            for curves in (posterior, fit.predict(COLON.iloc[:5]))
        ]

    wanted = frames()
    monkeypatch.setattr(estimate, "_TILE_CELLS", 20)
    for got, whole in zip(frames(), wanted, strict=True):
        pd.testing.assert_frame_equal(got, whole, rtol=1e-10)


def test_too_many_draws_are_refused_at_once():
    with pytest.raises(ValueError, match=r"4000 x 888 x 1000 values.*fewer rows or times"):
        colon_posterior(True).predict().survival(np.arange(1000)).draws  # noqa: B018


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.marginal(at={"age": [50]}), "does not use `age`"),
        (lambda fit: fit.marginal(at={"rx": ["Obs", "Placebo"]}), "'Placebo'"),
        (lambda fit: fit.marginal(at={"rx": []}), "distinct values"),
        (
            lambda fit: fit.marginal(COLON.assign(nodes=COLON.nodes.shift())),
            "`nodes` is missing in row 1 ",
        ),
        (lambda fit: fit.marginal(weights=-COLON.age), "`weights` is negative"),
        (lambda fit: fit.marginal(average="mean"), "`average` must be"),
        (lambda fit: fit.marginal().survival([1, -1]), "from 0, but got -1"),
        (lambda fit: fit.marginal().quantile(50), "Probabilities are"),
        (lambda fit: fit.marginal().median().interval(95), "like 0.95"),
    ],
)
def test_mistakes_are_explained(fit, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fit)
