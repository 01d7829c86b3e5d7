"""Fitting every family from arrays."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxsurv as js
from tests.support import OwnWeibull, flat, simulate, table

#: Each model, and the parameters that get a covariate of their own.
MODELS = {
    "log-normal": (js.Parametric(js.LogNormal), ["sdlog"]),
    "log-logistic, ph": (js.Parametric(js.LogLogistic, "ph"), ["time_scale"]),
    "gamma, mean": (js.Parametric(js.Gamma, "mean"), ["shape"]),
    "generalized gamma": (js.Parametric(js.GeneralizedGamma), ["Q", "sigma"]),
    "gompertz, aft": (js.Parametric(js.Gompertz, "aft"), ["shape"]),
    "makeham": (js.Parametric(js.GompertzMakeham), ["beta"]),
    "piecewise": (js.Parametric(js.PiecewiseExponential), ["rate2", "rate5"]),
    "spline": (js.Parametric(js.RoystonParmar, scale="odds"), ["gamma2"]),
    "own": (js.Parametric(OwnWeibull), ["power"]),
}


def cohort(unit=1.0):
    """Exact, left-, right- and interval-censored rows, with delayed entry and weights."""
    rng = np.random.default_rng(3)
    x, entry = rng.normal(size=(700, 2)), rng.uniform(0, 4, 700) * (rng.random(700) < 0.5)
    law = js.Proportional(js.GompertzMakeham(0.01, 0.4, 0.06), 0.4 * x[:, 0]).simplified()
    time, kind = law.given(entry).quantile(rng.random(700)), rng.integers(6, size=700)
    lower = np.select([kind == 0, kind == 1], [np.maximum(np.floor(time), entry), entry], time)
    upper = np.where(kind < 2, np.ceil(time), time)
    lower, upper = np.minimum(lower, 11), np.where(lower < 11, upper, np.inf)
    y = js.Surv.interval(lower * unit, upper * unit, entry * unit)
    return x + np.array([1, 0]), y, rng.integers(1, 3, size=700)


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_to_every_kind_of_row_is_the_maximum_in_any_unit_of_time(name, x64):
    (model, varying), (x, y, weights) = MODELS[name], cohort()
    design = js.Design(x[:, :1], ancillary=dict.fromkeys(varying, x[:, 1:]))
    fit = js.maximize(model, design, y, weights=weights)
    point, unravel = ravel_pytree(fit.params)
    errors = flat(fit.std_error)
    assert fit.converged

    @jax.jit
    def log_likelihood(point):
        law = model.distribution(unravel(point), design)
        with np.errstate(all="ignore"):
            alive = [law.survival(time) for time in (y.lower, y.upper, y.entry)]
        chance = jax.numpy.where(y.lower == y.upper, law.density(y.lower), alive[0] - alive[1])
        return weights @ jax.numpy.log(chance / alive[2])

    assert_allclose(log_likelihood(point), fit.log_likelihood, rtol=1e-11)
    # Along a column of the covariance, scaled to one standard error, it falls by x ** 2 / 2.
    for step in (np.asarray(fit.covariance)[errors > 0] / errors[errors > 0, None]) * 1e-3:
        falls = [fit.log_likelihood - log_likelihood(point + s * step) for s in (-1, 1)]
        assert_allclose(falls, 5e-7, rtol=0.01)
    for unit in (1e-9, 1e9):
        other = js.maximize(model, design, cohort(unit)[1], weights=weights)
        assert_allclose(other.params["coef"], fit.params["coef"], rtol=1e-7)
        assert_allclose(other.std_error["coef"], fit.std_error["coef"], rtol=1e-6)


@pytest.mark.parametrize("name", ["log-logistic, ph", "gompertz, aft", "makeham", "spline"])
def test_a_sampler_gets_finite_gradients_from_every_kind_of_row(name):
    model, (x, y, _) = MODELS[name][0], jax.tree.map(np.float32, cohort())
    slope = jax.jit(
        lambda x, y: jax.grad(lambda p: model.log_likelihood(p, x, y).sum())(model.start(x, y))
    )
    assert np.isfinite(flat(slope(x, y))).all()


def test_proportional_hazards_over_a_log_normal_baseline_match_a_plain_optimiser():
    x, time, event = simulate(columns=1)

    def loss(p):
        law, ratio = stats.lognorm(np.exp(p[1]), scale=np.exp(p[2])), p[0] * x[:, 0]
        log_hazard = law.logpdf(time) - law.logsf(time) + ratio
        return -np.sum(event * log_hazard + np.exp(ratio) * law.logsf(time))

    wanted = optimize.minimize(loss, [0, 0, 2])
    fit = js.maximize(js.Parametric(js.LogNormal, "ph"), x, js.Surv(time, event))
    assert list(fit.params) == ["coef", "sdlog:intercept", "time_scale:intercept"]
    assert_allclose(flat(fit.params), wanted.x, atol=1e-5)


def test_piecewise_rates_are_events_over_exposure_and_weights_place_cuts_as_repeats_do():
    _, time, event = simulate()
    model, counts = js.Parametric(js.PiecewiseExponential, cuts=11), np.resize([0, 1, 3], 300)
    fit = js.maximize(model, np.zeros((300, 0)), js.Surv(time, event), weights=counts)
    time, event = (np.repeat(a, counts) for a in (time, event))
    cuts = np.quantile(time[event], np.arange(1, 12) / 12)
    exposure = np.diff(np.minimum(time[:, None], [0, *cuts, np.inf])).sum(axis=0)
    events = np.bincount(np.searchsorted(cuts, time[event]))
    assert_allclose(flat(fit.params), [*np.log(events / exposure), *cuts], rtol=1e-9)
    assert_allclose(flat(fit.std_error)[:12], events**-0.5, rtol=1e-7)


def test_knots_are_placed_alike_under_jit_and_tied_times_are_counted_once():
    x, time, event = (a.astype(np.float32) for a in simulate())
    model = js.Parametric(js.RoystonParmar, knots=3)
    traced = jax.jit(lambda t, e: model.start(x, js.Surv(t, e))["knots"])(time, event)
    assert_allclose(traced, np.exp(np.quantile(np.log(time[event > 0]), np.arange(5) / 4)), 1e-5)
    years = np.resize([1.0] * 20 + [2, 3, 4, 5], 300)
    assert_allclose(
        model.arrange(x, js.Surv(years), np.ones(300), None)[2].fixed["knots"], range(1, 6)
    )
    with pytest.raises(ValueError, match="3 distinct times, which is too few for 3 knots"):
        js.maximize(model, x, js.Surv(np.minimum(years, 3)))


def test_makeham_at_zero_is_the_gompertz_fit_and_far_covariates_do_no_harm():
    lung = table("lung")
    x, y = lung[["age", "sex"]].to_numpy(float), js.Surv(lung.time, lung.event)
    gompertz = js.maximize(js.Parametric(js.Gompertz), x, y)
    for shift in (0, 2000):
        fit = js.maximize(js.Parametric(js.GompertzMakeham), x + shift, y)
        assert fit.converged and fit.params["makeham:intercept"] == -np.inf
        assert_allclose(fit.log_likelihood, gompertz.log_likelihood, rtol=1e-12)
        assert_allclose(fit.std_error["coef"], gompertz.std_error["coef"], rtol=1e-6)
        level = fit.params["alpha:intercept"] + shift * fit.params["coef"].sum()
        assert_allclose(level, gompertz.params["intercept"], rtol=1e-8)


def test_the_sandwich_of_a_family_with_many_parameters_is_that_of_its_rows(x64):
    x, time, event = simulate()
    model, y = js.Parametric(js.RoystonParmar, knots=3), js.Surv(time, event)
    fit = js.maximize(model, x, y, robust=True)
    point, unravel = ravel_pytree(fit.params)
    scores = jax.jit(jax.jacfwd(lambda p: model.log_likelihood(unravel(p), x, y)))(point)
    influence = np.asarray(scores) @ fit.model_covariance
    assert_allclose(fit.covariance, influence.T @ influence, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((js.PiecewiseExponential, "aft"), {}, r"one of \['ph'\]"),
        ((js.RoystonParmar, "po"), {}, "needs scale='odds'"),
        ((js.Weibull,), {"knots": 2}, "takes no `knots`"),
        ((js.PiecewiseExponential,), {"cuts": [3, 2]}, "increasing positive times"),
        ((js.RoystonParmar,), {"knots": 51}, "a count up to 50"),
        ((js.RoystonParmar,), {"scale": "normal"}, "'hazard' or 'odds'"),
    ],
)
def test_options_that_cannot_work_are_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        js.Parametric(*arguments, **options)
