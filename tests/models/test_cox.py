"""The Cox model from arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from jaxsurv.numerics.blocks import Blocks
from tests.dense import DenseCox
from tests.support import messy_cohort, simulate, table

COX = js.Cox()


def arrays(data):
    x = js.Design(data[["a", "b"]].to_numpy(), strata=data.site.to_numpy())
    return x, js.Surv(data.time, data.event, data.start), data.w.to_numpy(), data.id.to_numpy()


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_traced_unsorted_rows_follow_the_definition(ties, x64):
    cohorts = [messy_cohort(seed) for seed in range(4)]
    stacked = jax.tree.map(lambda *a: np.stack(a), *map(arrays, cohorts))

    def fit(x, y, weights, cluster):
        model = js.Cox(ties)
        result = js.maximize(model, x, y, weights=weights, cluster=cluster)
        law = model.distribution(result.params, x, model.baseline(result.params, x, y, weights))
        return result, law[:, None].cumulative_hazard(jnp.array([0.5, 3.0]))

    results, totals = jax.jit(jax.vmap(fit))(*stacked)
    for i, data in enumerate(cohorts):
        dense, coef = DenseCox(data, ["a", "b"], ties == "efron"), results.params["coef"][i]
        value, slope = jax.jit(dense.log_likelihood)(coef, dense.weights), dense.score(coef)
        assert_allclose([results.log_likelihood[i], *slope], [value, 0, 0], atol=1e-8)
        assert_allclose(results.model_covariance[i], np.linalg.inv(dense.information(coef)), 1e-6)
        assert_allclose(
            results.std_error["coef"][i], dense.errors(lambda b, _: b, coef, True), 1e-6
        )
        jumps = dense.jumps(coef, dense.weights)
        assert_allclose(
            totals[i], dense.cumulative_hazard(coef, jumps, dense.x, data.site, [0.5, 3])
        )


def test_the_parallel_sums_of_an_accelerator_and_small_blocks_give_the_same_fit(monkeypatch):
    x, y, weights, cluster = arrays(messy_cohort(0, rows=300))
    usual = js.maximize(COX, x, y, weights=weights, cluster=cluster)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    monkeypatch.setattr(Blocks, "of", lambda rows, _: Blocks(rows, 77, -(-rows // 77)))
    other = js.maximize(COX, x, y, weights=weights, cluster=cluster, max_steps=31)  # Traced anew.
    assert_allclose(other.covariance, usual.covariance, rtol=1e-9)
    assert_allclose(other.params["coef"], usual.params["coef"], rtol=1e-9)


def test_rows_of_zero_weight_are_left_out_even_among_ties():
    x, y, weights, _ = arrays(messy_cohort(2))
    kept = np.arange(len(y)) % 3 > 0
    masked = js.maximize(COX, x, y, weights=weights * kept)
    dropped = js.maximize(COX, x.take(lambda a: a[kept]), y[kept], weights=weights[kept])
    assert_allclose(masked.covariance, dropped.covariance, rtol=1e-9)


def test_a_huge_risk_that_enters_late_leaves_earlier_risk_sets_exact(x64):
    data = messy_cohort(3, rows=200).assign(site=0, w=1.0)
    data.loc[0, ["start", "time", "event", "a"]] = 7.2, 7.5, True, 130.0
    result, dense = js.maximize(COX, *arrays(data)[:2]), DenseCox(data, ["a", "b"])
    coef = result.params["coef"]
    assert coef[0] * 130 > 36  # The ratio of risks is beyond the precision of a float64.
    assert_allclose(dense.score(coef), 0, atol=1e-7)
    assert_allclose(result.covariance, np.linalg.inv(dense.information(coef)), rtol=1e-6)


@pytest.mark.parametrize("entry", [False, True])
def test_float32_is_close_to_float64(entry):
    x, time, event = simulate(rows=10_000)
    x, time = np.add(x, [0, 2000]).astype("f4"), time.astype("f4")
    start = time * np.float32(0.9) if entry else None
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        narrow = jax.jit(lambda *a: js.maximize(COX, a[0], js.Surv(*a[1:])))(x, time, event, start)
    wide = js.maximize(COX, x.astype(float), js.Surv(time, event, start))
    assert narrow.covariance.dtype == np.float32
    assert np.all(
        np.abs(narrow.params["coef"] - wide.params["coef"]) < 0.01 * wide.std_error["coef"]
    )
    assert_allclose(narrow.std_error["coef"], wide.std_error["coef"], rtol=1e-3)


@pytest.mark.parametrize("rare", [False, True])
def test_a_large_fit_that_starts_on_a_subsample_ends_at_the_same_optimum(rare, monkeypatch):
    x, time, event = simulate(rows=60_000, columns=3)
    x[:, 2] = np.arange(len(x)) % 5000 == 1 if rare else x[:, 2]
    y = js.Surv(time.round(1), event)
    quick = js.maximize(COX, x, y)
    monkeypatch.setattr("jaxsurv.models.cox._MANY_ROWS", np.inf)
    plain = js.maximize(COX, x, y)
    assert np.all(
        np.abs(quick.params["coef"] - plain.params["coef"]) < 1e-5 * plain.std_error["coef"]
    )
    assert_allclose(quick.std_error["coef"], plain.std_error["coef"], rtol=3e-5)
    assert_allclose(quick.log_likelihood, plain.log_likelihood, rtol=1e-11)


def test_ridge_matches_r():
    # coxph(Surv(time, status) ~ ridge(karno, age, theta = 25), veteran), in survival 3.8-12.
    veteran = table("veteran")
    x, y = veteran[["karno", "age"]].to_numpy(float), js.Surv(veteran.time, veteran.status)
    result = js.maximize(js.Cox(ridge=25), x, y)
    wanted = [-0.02652457526, 7.418092026e-05, 0.004596748688, 0.008246130967, -485.3548457]
    assert_allclose(
        [*result.params["coef"], *result.std_error["coef"], result.log_likelihood], wanted, 1e-7
    )


def test_failures_are_statuses():
    x, time, event = simulate(rows=80)
    strata, y = np.arange(80) % 4, js.Surv(time, event)

    @jax.jit
    def status(x, time, event):
        return js.maximize(COX, js.Design(x, strata=strata), js.Surv(time, event)).status

    with jax.enable_x64(True):
        assert status(x, time, event & False) == js.Status.NO_EVENTS
        assert status(x, -time, event) == js.Status.INVALID_DATA
        assert status(np.where(x > 2, np.nan, x), time, event) == js.Status.INVALID_DATA
        assert status(np.c_[x[:, 0], 0.1 * strata], time, event) == js.Status.NOT_UNIQUE
        assert status(np.c_[x[:, 0], time > 5], time, event) == js.Status.INFINITE
    assert js.maximize(COX, np.c_[x[:, 0], -time], y).status == js.Status.INFINITE
    band = np.floor(time / 3)  # A covariate that is a function of time alone.
    result = js.maximize(COX, np.c_[x[:, 0], 0.1 * band], js.Surv(time, event, 3 * band))
    assert result.status == js.Status.NOT_UNIQUE and list(result.culprit["coef"]) == [False, True]


def test_a_fit_can_be_differentiated_and_use_another_optimiser(x64):
    x, y, weights, _ = arrays(messy_cohort(5))

    def first(weights):
        return js.maximize(COX, x, y, weights=weights, robust=True).params["coef"][0]

    result = js.maximize(COX, x, y, weights=weights, optimizer=optax.lbfgs())
    assert_allclose(result.params["coef"][0], first(weights))
    assert_allclose(np.linalg.norm(jax.grad(first)(weights) * weights), result.std_error["coef"][0])


def test_other_numbers_of_rows_and_of_ties_reuse_the_compiled_fit(compilations):
    for rows, digits in [(300, 5), (700, 0), (1500, 1)]:
        seen, (x, time, event) = len(compilations), simulate(rows=rows)
        js.maximize(COX, x, js.Surv(time.round(digits), event))
    assert len(compilations) == seen


def test_kaplan_meier_from_traced_arrays_is_that_of_a_table(x64):
    data, times = messy_cohort(0), np.array([0.5, 2, 5.5])
    _, y, weights, _ = arrays(data)
    law = jax.jit(js.KaplanMeier().distribution)(y, weights)
    fit = js.fit("Surv(start, time, event) ~ 1", data, js.KaplanMeier(), weights="w")
    assert_allclose(
        [law.survival(times), law.rmst(times)],
        [fit.survival(times).value[0], fit.rmst(times).value[0]],
    )
    assert law.median() == fit.median().value


def test_strata_that_would_be_merged_by_overflow_are_refused():
    with pytest.raises(ValueError, match="`strata` is too large in row 2"):
        js.Design(np.zeros((2, 1)), strata=[0, 2**32])
