import itertools

import jax
import numpy as np
import numpyro
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jaxsurv as js
from tests.support import (
    WEIBULL,
    OwnLogLogistic,
    flat,
    reference,
    scipy_log_likelihood,
    simulate,
    table,
)

X, TIME, EVENT = simulate()
Y = js.Surv(TIME, EVENT)


@pytest.mark.parametrize("form", ["aft", "ph", "mean"])
def test_each_form_means_what_it_says(form):
    model, x = (
        js.Parametric(js.Weibull, form),
        js.Design(X, offset=X[:, 0] / 7, ancillary={"shape": X[:, 1:]}),
    )
    params = {
        "intercept": 0.5,
        "coef": np.array([0.2, -0.1]),
        "shape:intercept": 0.1,
        "shape:coef": np.array([0.2]),
    }
    eta, shape = 0.5 + X @ params["coef"] + X[:, 0] / 7, np.exp(0.1 + 0.2 * X[:, 1])
    scale = np.exp(
        {"aft": eta, "ph": -eta / shape, "mean": eta - special.gammaln(1 + 1 / shape)}[form]
    )
    assert_allclose(
        model.log_likelihood(params, x, Y), scipy_log_likelihood(TIME, EVENT, shape, scale)
    )
    law = model.distribution(params, x)
    assert_allclose([law.shape, law.scale], [shape, scale])


@pytest.mark.parametrize("form", ["aft", "ph", "mean"])
def test_the_fast_derivatives_equal_plain_autodiff(form, x64):
    model = js.Parametric(js.Weibull, form)
    shape = js.Design(np.array([[0.0], [1], [3]]), rows=np.arange(300) % 3)
    x = js.Design(X + 3, offset=X[:, 0] / 7, ancillary={"shape": shape})
    upper = np.where(EVENT, TIME * (1 + np.arange(300) % 2), np.inf)
    y = js.Surv.interval(
        np.where(np.arange(300) % 7, TIME, 0), upper, entry=TIME / 3 * (np.arange(300) % 3 > 0)
    )
    result = js.maximize(model, x, y, robust=True)
    point, unravel = jax.flatten_util.ravel_pytree(result.params)

    def rows(p):
        return model.log_likelihood(unravel(p), x, y)

    scores, hessian = jax.jit(
        lambda p: (jax.jacfwd(rows)(p), jax.hessian(lambda p: rows(p).sum())(p))
    )(point)
    bread = np.linalg.inv(-hessian)
    assert np.abs(scores.sum(axis=0)).max() < 1e-8
    assert_allclose(result.model_covariance, bread, rtol=1e-6)
    assert_allclose(result.covariance, bread @ scores.T @ scores @ bread, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_far_tail_keeps_its_value_and_gradient_inside_numpyro(dtype):
    data, wanted = (
        table("weibull_far_tail_loglik"),
        reference("hard_cases")["weibull_far_tail_loglik"]["values"],
    )
    y = js.Surv(data.time.to_numpy(dtype), data.event)

    def model(p):
        params = {"shape:intercept": p[0], "intercept": p[1]}
        numpyro.factor("y", WEIBULL.log_likelihood(params, np.zeros((len(y), 0), dtype), y).sum())

    with jax.enable_x64(dtype == np.float64):
        value, slope = jax.value_and_grad(
            lambda p: numpyro.infer.util.log_density(model, (p,), {}, {})[0]
        )(np.log([3, 10]).astype(dtype))
    assert value.dtype == dtype
    assert_allclose([value, *slope], [wanted["loglik"], *wanted["grad"]], rtol=1e-5)


def test_rows_censored_at_zero_or_open_ended_have_finite_gradients():
    y = js.Surv.interval([0, 0, 1e-9, 1e-9], [np.inf, 1e-9, np.inf, 1e-9], entry=[0, 0, 0, 0])
    params = {"intercept": np.log(1e-9), "shape:intercept": np.log(40.0)}
    slopes = jax.grad(lambda p: WEIBULL.log_likelihood(p, np.zeros((4, 0)), y).sum())(params)
    assert np.isfinite(flat(slopes)).all()


def best_monotonic_fit(x, time, event):
    """Bounded quasi-Newton searches over the steps of two terms, in each direction."""
    steps = np.column_stack([x[:, j] > level for j in range(2) for level in range(3)])

    def loss(p):
        return -scipy_log_likelihood(time, event, np.exp(p[1]), np.exp(p[0] + steps @ p[2:])).sum()

    searches = [
        optimize.minimize(
            loss, np.r_[2.0, np.zeros(7)], bounds=[(0, 4), (-1, 1), *[a] * 3, *[b] * 3], tol=1e-13
        )
        for a, b in itertools.product([(0, 2), (-2, 0)], repeat=2)
    ]
    return min(searches, key=lambda search: search.fun)


@pytest.mark.parametrize("seed", range(6))
def test_monotonic_fits_reach_the_constrained_optimum(seed):
    _, time, event = simulate(seed, rows=150)
    x = np.random.default_rng(seed).integers(0, 4, (150, 2))
    result = js.maximize(WEIBULL, js.Design(x, monotonic={0: 3, 1: 3}), js.Surv(time, event))
    wanted, weights = (
        best_monotonic_fit(x, time, event),
        [result.params[f"simplex[{j}]"] for j in (0, 1)],
    )
    assert result.converged and np.min(weights) == 0
    assert_allclose(np.sum(weights, axis=1), 1)
    assert_allclose(result.log_likelihood, -wanted.fun, rtol=1e-9)
    assert_allclose(np.ravel(3 * result.params["coef"][:, None] * weights), wanted.x[2:], atol=1e-4)


def test_monotonic_fits_take_other_optimisers_and_refuse_bad_levels():
    levels = np.random.default_rng(0).integers(0, 4, (300, 1))
    x = js.Design(levels, monotonic={0: 3})
    got, wanted = js.maximize(WEIBULL, x, Y, optimizer=optax.adam(0.02)), js.maximize(WEIBULL, x, Y)
    assert_allclose(flat(got.params), flat(wanted.params), atol=1e-8)
    with pytest.raises(ValueError, match="from 0 to 2 in rows"):
        js.Design(levels, monotonic={0: 2})
    traced = jax.jit(lambda levels: js.maximize(WEIBULL, js.Design(levels, monotonic={0: 2}), Y))
    assert traced(levels).status == js.Status.INVALID_DATA


def test_a_users_family_is_fitted_like_any_other():
    def loss(p):
        law = stats.fisk(np.exp(p[3]), scale=np.exp(p[0] + X @ p[1:3]))
        return -np.where(EVENT, law.logpdf(TIME), law.logsf(TIME)).sum()

    result = js.maximize(js.Parametric(OwnLogLogistic), X, Y)
    assert_allclose(
        flat(result.params), optimize.minimize(loss, [2, 0, 0, 0], tol=1e-9).x, atol=1e-5
    )


def test_the_start_has_the_parameters_that_the_likelihood_takes():
    params = WEIBULL.start(X, Y)
    assert_allclose(params["intercept"], np.log(TIME.sum() / EVENT.sum()))
    assert np.isfinite(WEIBULL.log_likelihood(params, X, Y)).all()
    with pytest.raises(ValueError, match="no use for"):
        WEIBULL.log_likelihood({**params, "shape": 1.0}, X, Y)
    with pytest.raises(ValueError, match="must include the shapes"):
        WEIBULL.log_likelihood(params, X[:, :1], Y)
