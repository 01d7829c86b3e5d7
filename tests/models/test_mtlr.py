"""Linear MTLR from arrays, and its distribution."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

import jaxsurv as js
from jaxsurv.distributions.binned import Binned
from tests.support import reference, simulate, table

CUTS = np.array([3.0, 6, 10, 16])


def mixed_outcomes(rows=300):
    """Exact, left-, right- and interval-censored rows, some of which enter late."""
    x, time, event = simulate(rows=rows)
    kind = np.arange(rows) % 5
    lower = np.where(event & (kind == 0), 0, np.where(event & (kind == 1), np.floor(time), time))
    upper = np.where(event, np.where(kind < 2, np.ceil(time), time), np.inf)
    return x, js.Surv.interval(lower, upper, np.where(kind == 2, time / 2, 0))


def plain_objective(params, x, y, l2, smoothness):
    """From the definition, with a matrix of which cuts follow each interval."""
    scores = params["bias"] + x @ params["weights"].T
    mass = jax.nn.softmax(scores @ np.tril(np.ones((len(CUTS), len(CUTS) + 1))))
    starts, ends = np.append(0, CUTS), np.append(CUTS, np.inf)
    allowed = (y.lower[:, None] < ends) & (y.upper[:, None] >= starts)
    rows = jnp.log(jnp.sum(mass * allowed, 1) / jnp.sum(mass * (y.entry[:, None] < ends), 1))
    w = params["weights"] * x.std(axis=0, ddof=1)
    return (l2 * jnp.sum(w**2) + smoothness * jnp.sum(jnp.diff(w, axis=0) ** 2)) / 2 - rows.mean()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_times_on_cuts_and_huge_logits(dtype):
    data, model = table("mtlr_bin_edges"), js.MTLR([2, 5, 10])
    x, y = data.filter(like="logit").to_numpy(dtype), js.Surv(data.time.astype(dtype), data.event)
    params = {"bias": np.zeros(3), "weights": np.eye(3, 4) - np.eye(3, 4, 1), "cuts": model.cuts}
    params = {name: np.asarray(value, dtype) for name, value in params.items()}
    found = model.log_likelihood(params, x, y)
    wanted = reference("hard_cases")["mtlr_bin_edges"]["values"]["row_loglik"]
    assert found.dtype == dtype
    assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)
    with jax.enable_x64(dtype == "f8"):
        assert np.isfinite(jax.grad(lambda x: model.log_likelihood(params, x, y).sum())(x)).all()


def test_the_fit_and_its_covariance_follow_the_definition(x64):
    (x, y), penalties = mixed_outcomes(), (0.02, 0.3)
    result = js.maximize(js.MTLR(CUTS, *penalties), x, y, covariance=True)

    def objective(flat):
        return plain_objective(
            {"bias": flat[:4], "weights": flat[4:].reshape(4, 2)}, x, y, *penalties
        )

    flat = np.append(result.params["bias"], result.params["weights"])
    value, slope = jax.jit(jax.value_and_grad(objective))(flat)
    assert_allclose([result.objective, *slope], [value, *0 * flat], atol=1e-7)
    assert_allclose(result.log_likelihood, -300 * plain_objective(result.params, x, y, 0, 0))
    hessian = 300 * jax.jit(jax.hessian(objective))(flat)
    assert_allclose(result.covariance, np.linalg.inv(hessian), atol=1e-7)


def test_the_default_fit_ignores_units_and_the_order_of_rows():
    x, time, event = simulate()
    order, time = np.random.default_rng(0).permutation(300), time.round() + 1
    first = js.maximize(js.MTLR(), x, js.Surv(time, event))
    second = js.maximize(js.MTLR(), (x * [1e-6, 1e6] + 1)[order], js.Surv(1e9 * time, event)[order])
    assert_allclose(second.l2, first.l2)
    assert_allclose(second.params["cuts"], 1e9 * first.params["cuts"])
    assert_allclose(second.params["weights"] * [1e-6, 1e6], first.params["weights"], atol=1e-6)
    losses = first.path.loss[~np.isnan(first.path.loss)]
    assert 0 < losses.argmin() < len(losses) - 1 and first.l2 == first.path.l2[losses.argmin()]


def test_whole_weights_are_repeated_rows_and_split_rows_lose_nothing():
    (x, time, event), model = simulate(), js.MTLR(CUTS, 0.1)
    counts = np.arange(300) % 3
    weighted = js.maximize(model, x, js.Surv(time, event), weights=counts)
    repeated = js.maximize(
        model, x.repeat(counts, 0), js.Surv(time, event)[np.arange(300).repeat(counts)]
    )
    assert_allclose(weighted.params["weights"], repeated.params["weights"], atol=1e-7)
    parts = [js.Surv(time / 2, event & False), js.Surv(time, event, time / 2), js.Surv(time, event)]
    before, after, whole = (model.log_likelihood(weighted.params, x, y) for y in parts)
    assert_allclose(before + after, whole, atol=1e-12)


def test_traced_fits_place_their_own_cuts_and_report_failure():
    x, time, event = (np.stack([a] * 3) for a in simulate())
    event[1], time[2, 0] = False, -1

    def fit(x, time, event):
        return js.maximize(js.MTLR(5), x, js.Surv(time, event))

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        results = jax.jit(jax.vmap(fit))(x.astype("f4"), time.astype("f4"), event)
    assert list(results.status) == [
        js.Status.CONVERGED,
        js.Status.NO_EVENTS,
        js.Status.INVALID_DATA,
    ]
    assert_allclose(
        results.params["weights"][0], fit(x[0], time[0], event[0]).params["weights"], atol=1e-4
    )


def test_other_cuts_penalties_and_rows_reuse_the_compiled_fit(compilations):
    for rows, l2 in [(300, 0.1), (900, 2.0)]:
        seen, (x, time, event) = len(compilations), simulate(rows=rows)
        assert js.maximize(js.MTLR(CUTS + l2, l2), x, js.Surv(time, event)).converged
    assert len(compilations) == seen


def test_another_optimiser_finds_the_same_fit():
    (x, time, event), model = simulate(), js.MTLR(CUTS, 0.1)
    fits = [
        js.maximize(model, x, js.Surv(time, event), optimizer=o) for o in (None, optax.sgd(0.5))
    ]
    assert_allclose(*(fit.params["weights"] for fit in fits), atol=1e-7)
    assert fits[1].steps > fits[0].steps


def test_the_signed_coding_is_taken_only_by_name():
    y = js.Surv.signed([1.0, 2, 3], [-1, 0, 1])
    assert_array_equal([y.lower, y.upper], [[0, 2, 3], [1, np.inf, 3]])
    assert np.isnan(jax.jit(js.Surv.signed)(jnp.ones(2), jnp.array([1, 2])).lower).tolist() == [
        0,
        1,
    ]
    with pytest.raises(ValueError, match=r"js\.Surv\.signed"):
        js.Surv([1.0, 2, 3], [-1, 0, 1])
    with pytest.raises(ValueError, match="not -1, 0 or 1 in row 2"):
        js.Surv.signed([1.0, 2], [1, 2])


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ([5, 2], "5 is followed by 2"),
        ([0, 2], "positive and finite, but has 0"),
        (0, "count"),
        (2.5, "count"),
    ],
)
def test_bad_cuts_are_named(cuts, message):
    with pytest.raises(ValueError, match=message):
        js.MTLR(cuts)


@pytest.mark.parametrize("seed", range(2))
def test_every_verb_of_a_binned_distribution_agrees_with_its_curve(seed):
    logits = 2 * np.random.default_rng(seed).normal(size=5)
    law, mass = Binned(CUTS, special.log_softmax(logits)), special.softmax(logits)
    knots = np.append(1, 1 - mass.cumsum()[:-1])
    rate = np.log(np.interp(8, [0, *CUTS], knots) / knots[-1]) / 8

    def curve(t):
        return np.interp(t, [0, *CUTS], knots) * np.exp(-rate * np.maximum(t - 16, 0))

    times = np.array([0, 1e-9, 2, 3, 7.5, 16, 19, 40])
    assert_allclose(
        [law.survival(times), law.risk(times)], [curve(times), 1 - curve(times)], atol=1e-14
    )
    assert_allclose(law.cumulative_hazard(times), -np.log(curve(times)), atol=1e-13)
    assert_allclose(law.hazard(times), np.log(curve(times) / curve(times + 1e-6)) / 1e-6, rtol=1e-4)
    assert_allclose(law.inverse_cumulative_hazard(law.cumulative_hazard(times)), times, rtol=1e-8)
    areas = [integrate.quad(curve, 0, t, points=CUTS[t > CUTS])[0] for t in times]
    assert_allclose([*law.rmst(times), law.mean()], [*areas, areas[5] + knots[-1] / rate])
    assert law.survival(np.inf) == 0 and law.quantile(1.0) == np.inf
