from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import jaxsurv as js
from jaxsurv import Status
from tests.support import WEIBULL, flat, scipy_log_likelihood, simulate

X, TIME, EVENT = simulate()
Y = js.Surv(TIME, EVENT)


def fit(x, time, event, **options):
    return js.maximize(WEIBULL, x, js.Surv(time, event), **options)


def test_it_matches_a_scipy_fit():
    def loss(p):
        return -scipy_log_likelihood(TIME, EVENT, np.exp(p[3]), np.exp(p[0] + X @ p[1:3])).sum()

    wanted, got = optimize.minimize(loss, [2, 0, 0, 0], tol=1e-9), fit(X, TIME, EVENT)
    assert got.converged and got.params["coef"].dtype == np.float64
    assert_allclose(flat(got.params), wanted.x, atol=1e-6)
    assert_allclose(got.log_likelihood, -wanted.fun, rtol=1e-12)
    assert_allclose(flat(got.std_error) ** 2, np.diag(got.covariance))


@pytest.mark.parametrize("form", ["aft", "ph", "mean"])
def test_units_and_row_order_do_not_matter(form):
    model, order = js.Parametric(js.Weibull, form), np.random.default_rng(0).permutation(300)
    plain = js.maximize(model, X, Y)
    for unit in (1e-9, 1e9):
        other = js.maximize(model, (X[order] + 1e3) * unit, js.Surv(TIME * unit, EVENT)[order])
        assert_allclose(other.params["coef"] * unit, plain.params["coef"], rtol=1e-9)
        assert_allclose(other.std_error["coef"] * unit, plain.std_error["coef"], rtol=1e-7)
        assert_allclose(other.log_likelihood + EVENT.sum() * np.log(unit), plain.log_likelihood)


def test_whole_weights_are_repeated_rows_and_split_rows_are_one():
    counts = np.random.default_rng(0).integers(0, 4, 300)
    weighted = fit(X, TIME, EVENT, weights=counts)
    repeated = fit(*(np.repeat(a, counts, axis=0) for a in (X, TIME, EVENT)))
    assert_allclose(weighted.covariance, repeated.covariance, rtol=1e-8)
    assert_allclose(flat(weighted.params), flat(repeated.params), rtol=1e-10)
    halves = js.Surv(np.r_[TIME / 2, TIME], np.r_[0 * EVENT, EVENT], np.r_[0 * TIME, TIME / 2])
    split = js.maximize(WEIBULL, np.r_[X, X], halves)
    assert_allclose(split.covariance, fit(X, TIME, EVENT).covariance, rtol=1e-7)


@pytest.mark.parametrize("form", ["aft", "ph", "mean"])
def test_it_converges_on_extreme_data_without_start_values(form):
    model, rng = js.Parametric(js.Weibull, form), np.random.default_rng(1)
    for shape in np.tile([0.15, 0.5, 3, 20, 200], 8):
        x = np.column_stack([rng.lognormal(sigma=2, size=150), rng.normal(2000, 5, 150)])
        effect = (x[:, 0] / x[:, 0].max() + (x[:, 1] - 2000) / 10) / shape
        lifetime = 10.0 ** rng.integers(-6, 7) * rng.weibull(shape, 150) * np.exp(effect)
        end = np.quantile(lifetime, rng.uniform(0.15, 1))
        result = js.maximize(model, x, js.Surv(np.minimum(lifetime, end), lifetime <= end))
        assert result.converged, (shape, result.status)
        gap = result.params["shape:intercept"] - np.log(shape)
        assert abs(gap) < 4.5 * result.std_error["shape:intercept"]


def failing_batch(dtype):
    """Good data, then data with each fault."""
    x, time, event = (np.stack([a] * 6) for a in (X, TIME, EVENT * 1))
    x[1, 7, 0], time[2, 3], event[3], x[4, :, 1] = np.nan, -1, 0, 3 * X[:, 0] + 1
    x[5, :, 1] = ~EVENT & (np.arange(300) < 40)
    return x.astype(dtype), time.astype(dtype), event


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "mapper", [js.batched, lambda f: jax.jit(jax.vmap(f))], ids=["batched", "vmap"]
)
def test_one_bad_replicate_does_not_end_a_batch(mapper, dtype, x64):
    results = mapper(fit)(*failing_batch(dtype))
    assert [Status(status).name for status in results.status.tolist()] == [
        "CONVERGED",
        "INVALID_DATA",
        "INVALID_DATA",
        "NO_EVENTS",
        "NOT_UNIQUE",
        "INFINITE",
    ]
    assert results.covariance.dtype == dtype
    assert np.isnan(results.params["coef"][1:]).all() and np.isnan(results.log_likelihood[1:]).all()
    assert_array_equal(results.culprit["coef"][4:], [[True, True], [False, True]])
    assert_allclose(results.params["coef"][0], fit(X, TIME, EVENT).params["coef"], rtol=1e-5)


def test_data_without_an_optimum_never_converge():
    assert fit(np.ones((300, 1)), TIME, EVENT).status == Status.NOT_UNIQUE
    assert not fit(X[:, :0], np.full(300, 5.0), EVENT).converged
    assert not fit(X[:1, :0], TIME[:1], True).converged
    assert not fit(X[:3], TIME[:3], True).converged
    assert fit(X, np.r_[0, TIME[1:]], True).status == Status.INVALID_DATA
    assert fit(X, TIME, EVENT, max_steps=2).status == Status.NOT_CONVERGED


def test_float32_agrees_with_float64_and_needs_no_implicit_promotion():
    x, time, event = simulate(rows=10_000, columns=5)
    wanted = fit(x + 100, time, event)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        got = jax.jit(fit)(x + 100, time, event)
    assert got.converged and got.covariance.dtype == np.float32
    assert np.abs((flat(got.params) - flat(wanted.params)) / flat(wanted.std_error)).max() < 0.01


def test_a_fit_differentiates(x64):
    def outputs(x, time, weights):
        result = fit(x, time, EVENT, weights=weights, robust=True)
        return (
            result.params["coef"][0]
            + 30 * result.std_error["coef"][1]
            + result.log_likelihood / 500
        )

    point, outputs = (X, TIME, np.ones(300)), jax.jit(outputs)
    for i, slope in enumerate(jax.jit(jax.grad(outputs, argnums=(0, 1, 2)))(*point)):
        change = 1e-5 * point[i] * np.random.default_rng(i).normal(size=point[i].shape)
        up, down = (outputs(*point[:i], point[i] + s * change, *point[i + 1 :]) for s in (1, -1))
        assert_allclose(np.sum(slope * change), (up - down) / 2, rtol=1e-4)


def test_traced_weights_and_clusters_choose_the_same_covariance(x64):
    traced = jax.jit(lambda w, c=None: fit(X, TIME, EVENT, weights=w, cluster=c))
    for weights, robust in [(np.full(300, 2.0), False), (np.full(300, 0.3), True)]:
        wanted = fit(X, TIME, EVENT, weights=weights)
        assert np.allclose(wanted.covariance, wanted.model_covariance) != robust
        assert_allclose(traced(weights).covariance, wanted.covariance, rtol=1e-8)
    labels = np.arange(300) // 3 * 1000 - 7
    wanted = fit(X, TIME, EVENT, cluster=labels.astype(str))
    assert_allclose(traced(np.ones(300), labels).covariance, wanted.covariance, rtol=1e-8)
    assert traced(np.ones(300), 0 * labels).status == Status.INVALID_DATA


@pytest.mark.parametrize(
    "optimizer", [optax.lbfgs(), optax.adam(0.05), js.newton()], ids=["lbfgs", "adam", "newton"]
)
def test_any_optax_optimiser_can_replace_newton(optimizer):
    got = fit(X, TIME, EVENT, optimizer=optimizer)
    assert got.converged
    assert_allclose(flat(got.params), flat(fit(X, TIME, EVENT).params), rtol=1e-8)


def test_an_optimiser_that_stops_short_is_reported():
    assert (
        fit(X, TIME, EVENT, optimizer=optax.sgd(1e-6), max_steps=50).status == Status.NOT_CONVERGED
    )


def test_newton_works_as_an_ordinary_optax_transformation(x64):
    def rosenbrock(p):
        return (1 - p["a"]) ** 2 + 100 * (p["b"] - p["a"] ** 2) ** 2

    @jax.jit
    def step(params, state):
        value, slope = jax.value_and_grad(rosenbrock)(params)
        updates, state = js.newton().update(slope, state, params, value=value, value_fn=rosenbrock)
        return optax.apply_updates(params, updates), state

    params = {"a": jnp.array(-1.2), "b": jnp.array(3.0)}
    state = js.newton().init(params)
    for _ in range(60):
        params, state = step(params, state)
    assert_allclose(flat(params), 1, rtol=1e-9)


def test_other_numbers_of_rows_reuse_the_compiled_fit(compilations):
    fit(X, TIME, EVENT)
    count = len(compilations)
    for rows in (40, 777, 2000):
        assert fit(*simulate(rows=rows)).converged
    assert len(compilations) == count


@dataclass(frozen=True)
class OwnModel:
    def start(self, x, y, weights):
        return {"level": jnp.log(y.time.mean()), "slopes": jnp.zeros(x.shape[1])}

    def distribution(self, params, x):
        return js.Exponential(jnp.exp(-params["level"] - x @ params["slopes"]))

    def log_likelihood(self, params, x, y):
        return self.distribution(params, x).log_likelihood(y)


def test_a_users_model_gets_the_optimiser_and_the_sandwich():
    options = {"cluster": np.arange(300) // 5}
    got, wanted = (
        js.maximize(m, X, Y, **options) for m in (OwnModel(), js.Parametric(js.Exponential))
    )
    assert_allclose(flat(got.params), flat(wanted.params), rtol=1e-9)
    assert_allclose(got.covariance, wanted.covariance, rtol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: js.maximize(WEIBULL, X[:, 0], Y), r"x\[:, None\]"),
        (lambda: js.maximize(WEIBULL, X[1:], Y), "each of 300 outcomes"),
        (lambda: js.maximize(WEIBULL, X, TIME), "must be a js.Surv"),
        (lambda: js.maximize(WEIBULL, X, Y, weights=-TIME), "`weights` is negative"),
        (lambda: js.maximize(WEIBULL, X, Y, weights=[1, 2]), "each of 300 rows"),
        (lambda: js.maximize(WEIBULL, X, Y, cluster=np.ones(300)), "one value only"),
        (lambda: js.maximize(WEIBULL, js.Design(X, ancillary={"rate": X}), Y), "no ancillary"),
        (lambda: js.Parametric(js.Weibull, "PH"), "`form` must be"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
