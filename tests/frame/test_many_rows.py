"""The short cuts that large jobs take give the answers of small jobs."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsurv as js
from tests.support import WEIBULL, messy_cohort

TIMES = [1.0, 2.5, 4.0]


def new_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    a, b = 1.3 * rng.normal(size=(2, count))
    return pd.DataFrame({"a": a, "b": b, "site": rng.integers(2, size=count)})


def both(estimate):
    return np.array([estimate.value, estimate.std_error])


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("terms", ["", "+ strata(site)", "+ strata(site) + cluster(id)"])
def test_interpolated_areas_and_shared_hazards_are_those_of_single_rows(terms, saved, tmp_path):
    fit = js.fit(f"Surv(start, time, event) ~ a + b {terms}", messy_cohort(0, 200), js.Cox())
    fit.save(tmp_path / "fit")
    rows = new_rows(3000)
    many = (js.load(tmp_path / "fit") if saved else fit).predict(rows)
    # A contrast with a curve of no risk has the row's own error, worked out from its definition.
    few = fit.predict(pd.concat([rows[:8], rows[:1].assign(a=-200.0, b=0.0).set_axis([-1])]))
    for verb, null in (("rmst", TIMES), ("hazard", 0)):
        wanted = getattr(few, verb)(TIMES).difference(-1)
        found = getattr(many, verb)(TIMES)
        assert_allclose(found.value[:8], wanted.value + null, rtol=1e-9)
        assert_allclose(found.std_error[:8], wanted.std_error, rtol=1e-8)


@pytest.mark.parametrize("method", ["log-log", "log", "plain"])
@pytest.mark.parametrize("terms", ["", "+ strata(site)"])
@pytest.mark.parametrize("seed", range(3))
def test_limits_of_quantiles_are_first_crossings_though_a_band_turns_back(
    seed, terms, method, monkeypatch
):
    rng, data = np.random.default_rng(seed), messy_cohort(seed, 600)
    data["time"] = rng.exponential(np.exp(-data.a))
    data["start"], data["w"] = data.time * rng.random(600), rng.exponential(size=600)
    fit = js.fit(f"Surv(start, time, event) ~ a + b {terms}", data, js.Cox(), weights="w")
    found = []
    for cells in (1, 2**26):  # By bisection, and from every step.
        monkeypatch.setattr("jaxsurv.estimands.steps.verbs.BLOCK_CELLS", cells)
        found.append(fit.predict(new_rows(100)).quantile([0.1, 0.5, 0.9]).interval(method=method))
    assert_array_equal(*found)


def test_each_of_many_groups_has_the_curve_that_it_has_alone():
    data = messy_cohort(1, 3000, entry=False).assign(site=np.arange(3000) % 150, event=True)
    fit = js.fit("Surv(time, event) ~ site", data, js.KaplanMeier())
    cranks = fit.predict(data[:150]).crank
    for site in (0, 77, 149):
        alone = js.fit("Surv(time, event) ~ 1", data[data.site == site], js.KaplanMeier())
        for ask in (lambda c: c.rmst(TIMES), lambda c: c.median(), lambda c: c.survival(TIMES)):
            assert_allclose(both(ask(fit))[:, site], both(ask(alone))[:, 0], atol=1e-12)
        grid = np.unique(data.time).clip(max=data.time[data.site == site].max())
        assert_allclose(cranks[site], alone.cumulative_hazard(grid).value.sum())


@pytest.mark.parametrize("terms", ["", "+ strata(site)"])
def test_residuals_of_many_rows_are_those_of_weighted_few(terms):
    data, formula = messy_cohort(2, 100), f"Surv(start, time, event) ~ a + b {terms}"
    few = js.fit(formula, data.assign(w=90), js.Cox("breslow"), weights="w")
    many = js.fit(formula, pd.concat([data] * 90, ignore_index=True), js.Cox("breslow"))
    assert_allclose(many.residuals("score")[:100], few.residuals("score"), atol=1e-6)
    found = [np.unique(fit.residuals("schoenfeld").a.round(5)) for fit in (many, few)]
    assert_allclose(*found, atol=2e-5)
    assert_allclose(*(both(fit.predict(data[:3]).risk(TIMES)) for fit in (many, few)), atol=1e-7)


@pytest.mark.parametrize("model", [WEIBULL, js.MTLR(5, l2=0.1)], ids=repr)
def test_predictions_in_blocks_are_those_of_a_few_rows(model):
    fit, rows = js.fit("Surv(time, event) ~ a + b", messy_cohort(3, 200), model), new_rows(70_001)
    some = [0, 35_000, 70_000]
    for ask in (lambda c: c.survival(TIMES), lambda c: c.rmst(4.0)):
        assert_allclose(
            both(ask(fit.predict(rows)))[:, some], both(ask(fit.predict(rows.iloc[some]))), 1e-9
        )


def test_results_that_cannot_be_held_are_refused_before_any_work():
    data, rows, times = messy_cohort(0), new_rows(200_000), np.linspace(1, 4, 3000)
    formula, y = "Surv(time, event) ~ a", js.Surv(np.arange(1.0, 200_001), np.ones(200_000, bool))
    cox, post = js.fit(formula, data, js.Cox()), js.sample(formula, data, WEIBULL, progress=False)
    for ask in (
        lambda: post.predict(rows).survival(TIMES).draws,
        lambda: post.predict(rows).distr,
        lambda: js.metrics.brier(y, cox.predict(rows), times),
        lambda: js.metrics.brier(y, js.Weibull(1.0, 1.0), times),
        lambda: js.sample(formula, data, WEIBULL, draws=10**8, progress=False),
        lambda: js.bootstrap(cox, 10**9),
    ):
        with pytest.raises(ValueError, match=r"An array of \d+ x .* GB; the limit is .* fewer"):
            ask()


@pytest.mark.parametrize("cluster", ["", "+ cluster(id)"])
def test_limits_of_groups_that_die_out_or_have_no_events_are_first_crossings(cluster, monkeypatch):
    rng, data = np.random.default_rng(0), messy_cohort(0, 3000)
    data = data.assign(time=rng.exponential(size=3000), site=np.arange(3000) % 10)
    data = data.assign(start=data.time * rng.random(3000) * (data.index > 99), event=data.site != 4)
    with warnings.catch_warnings(action="ignore"):
        fit = js.fit(f"Surv(start, time, event) ~ site {cluster}", data, js.KaplanMeier())
    found = []
    for cells in (1, 2**26):
        monkeypatch.setattr("jaxsurv.estimands.steps.verbs.BLOCK_CELLS", cells)
        found.append(fit.quantile([0.05, 0.5, 0.9, 0.98, 0.995]).interval())
    assert_array_equal(*found)
