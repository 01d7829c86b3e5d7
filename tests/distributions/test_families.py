"""What must hold for every family. Each law is compiled once for all of these tests."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import jaxsurv as js
from tests.support import OwnLogLogistic, OwnWeibull

KNOTS = [0.5, 2.0, 4.0, 9.0]
WEIBULL, FISK = stats.weibull_min(2, scale=3), stats.fisk(2.5, scale=3)
#: Each law, and where there is one, the same in SciPy. Nested families coincide through those.
FAMILIES = {
    "exponential": (js.Exponential(0.5), stats.expon(scale=2)),
    "weibull": (js.Weibull(2.0, 3.0), WEIBULL),
    "weibull, falling": (js.Weibull(0.6, 3.0), stats.weibull_min(0.6, scale=3)),
    "log-normal": (js.LogNormal(1.0, 0.7), stats.lognorm(0.7, scale=np.e)),
    "log-logistic": (js.LogLogistic(2.5, 3.0), FISK),
    "gamma": (js.Gamma(2.5, 0.8), stats.gamma(2.5, scale=1.25)),
    "gamma, falling": (js.Gamma(0.4, 0.2), stats.gamma(0.4, scale=5)),
    "gamma as exponential": (js.Gamma(1.0, 0.5), stats.expon(scale=2)),
    "generalized as weibull": (js.GeneralizedGamma(np.log(3).item(), 0.5, 1.0), WEIBULL),
    "generalized as log-normal": (js.GeneralizedGamma(1.0, 0.7, 0.0), stats.lognorm(0.7, 0, np.e)),
    "generalized as gamma": (js.GeneralizedGamma(0.0, 0.5, 0.5), stats.gamma(4, scale=0.25)),
    "generalized, negative": (js.GeneralizedGamma(0.0, 1.0, -0.5), stats.gengamma(4, -0.5, 0, 16)),
    "generalized, no mean": (js.GeneralizedGamma(0.0, 2.0, -1.0), stats.invweibull(0.5)),
    "gompertz": (js.Gompertz(0.5, 0.1), stats.gompertz(0.2, scale=2)),
    "gompertz as exponential": (js.Gompertz(0.0, 0.5), stats.expon(scale=2)),
    "gompertz, falling": (js.Gompertz(-0.3, 0.6), None),
    "makeham": (js.GompertzMakeham(0.05, 0.5, 0.1), None),
    "makeham as gompertz": (js.GompertzMakeham(0.1, 0.5, 0.0), stats.gompertz(0.2, scale=2)),
    "piecewise": (js.PiecewiseExponential([0.4, 0.1, 0.8], [1.0, 2.5]), None),
    "piecewise as exponential": (js.PiecewiseExponential([0.5] * 3, [1.0, 2.5]), stats.expon(0, 2)),
    "spline": (js.RoystonParmar([-1.5, 1.3, 0.2, -0.3], KNOTS), None),
    "spline as weibull": (js.RoystonParmar([-np.log(9).item(), 2.0, 0.0, 0.0], KNOTS), WEIBULL),
    "odds": (js.RoystonParmar([-1.5, 1.8, -0.2, 0.1], KNOTS, "odds"), None),
    "odds as log-logistic": (
        js.RoystonParmar([-2.5 * np.log(3).item(), 2.5, 0.0, 0.0], KNOTS, "odds"),
        FISK,
    ),
    "own": (OwnLogLogistic(2.5, 3.0), FISK),
    "own hazard": (OwnWeibull(2.0, 3.0), WEIBULL),
    "accelerated": (js.Accelerated(js.LogLogistic(2.5, 1.0), np.log(3).item()), FISK),
    "proportional": (
        js.Proportional(js.LogLogistic(2.5, 3.0), np.log(2).item()),
        stats.burr12(2.5, 2, 0, 3),
    ),
}
each_family = pytest.mark.parametrize("name", FAMILIES)
TIMES, P, START = np.array([0.01, 0.7, 3, 6]), np.array([1e-9, 0.3, 0.8]), 1.5
EXTREMES = np.array([0, 1e-20, 0.7, 3, 1e4, 1e15, np.inf])
CURVES = ("survival", "risk", "density", "hazard", "cumulative_hazard")


@jax.jit
def evaluate(law, times, p):
    found = {verb: getattr(law, verb)(times) for verb in CURVES}
    found["slope"] = jax.jvp(law.log_survival, (times,), (jnp.ones_like(times),))[1]
    found["given"] = law.given(START).survival(times)
    found["quantile"], found["rmst"] = law.quantile(p), law.rmst(times)
    return found


@functools.cache
def values(name):
    """At `TIMES`, `START`, 0 and infinity; and at `P`, 0, 1 and 1.5."""
    with jax.enable_x64(True):
        p = np.concatenate([P, [0, 1, 1.5]])
        return jax.tree.map(
            np.asarray, evaluate(FAMILIES[name][0], np.r_[TIMES, START, 0, np.inf], p)
        )


def survival(name, times):
    """One compiled shape serves every call."""
    times = np.asarray(times)
    return FAMILIES[name][0].survival(np.resize(times, 2000))[: times.size].reshape(times.shape)


@pytest.mark.parametrize("name", [name for name, (_, known) in FAMILIES.items() if known])
def test_verbs_match_scipy(name):
    found, known = values(name), FAMILIES[name][1]
    assert_allclose(found["survival"][:4], known.sf(TIMES), rtol=1e-12)
    assert_allclose(found["risk"][:4], known.cdf(TIMES), rtol=1e-12)
    assert_allclose(found["density"][:4], known.pdf(TIMES), rtol=1e-12)
    assert_allclose(found["quantile"][:3], known.ppf(P), rtol=1e-11)
    assert_allclose(found["rmst"][-1], np.inf if "no mean" in name else known.mean(), rtol=1e-9)


@each_family
def test_the_hazard_is_density_over_survival_and_the_slope_of_log_survival(name):
    found = {verb: value[:4] for verb, value in values(name).items()}
    assert_allclose(found["hazard"], found["density"] / found["survival"], rtol=1e-12)
    assert_allclose(found["hazard"], -found["slope"], rtol=1e-11)
    assert_allclose(found["cumulative_hazard"], -np.log1p(-found["risk"]), rtol=1e-8)


@each_family
def test_quantiles_invert_the_cdf_and_areas_and_conditional_curves_follow_survival(name):
    found, edges = values(name), np.unique([0, *TIMES, 1, 2.5, *KNOTS[:3]])
    assert_allclose(survival(name, found["quantile"][:3]), 1 - P, rtol=1e-12)
    parts = [
        integrate.fixed_quad(
            lambda v, a=a, b=b: survival(name, a + (b - a) * v**5) * v**4, 0, 1, n=80
        )[0]
        * 5
        * (b - a)
        for a, b in itertools.pairwise(edges)
    ]
    assert_allclose(found["rmst"][:4], np.cumsum(parts)[np.isin(edges[1:], TIMES)], rtol=1e-9)
    assert_allclose(found["given"], np.minimum(found["survival"] / found["survival"][4], 1), 1e-11)


@each_family
def test_the_ends_of_the_range(name):
    found = values(name)
    assert_allclose(found["survival"][-2:], [1, np.exp(-2) * (name == "gompertz, falling")], 1e-14)
    assert_array_equal(found["quantile"][3:], [0, np.inf, np.nan])
    assert found["rmst"][-2] == 0 and found["density"][-1] == 0


@pytest.mark.parametrize(
    ("name", "limits"),
    {
        "weibull, falling": [np.inf, 0],
        "log-normal": [0, 0],
        "log-logistic": [0, 0],
        "gamma": [0, 0.8],
        "gamma, falling": [np.inf, 0.2],
        "gamma as exponential": [0.5, 0.5],
        "generalized as weibull": [0, np.inf],
        "generalized, negative": [0, 0],
        "gompertz, falling": [0.6, 0],
        "makeham": [0.15, np.inf],
        "piecewise": [0.4, 0.8],
        "spline as weibull": [0, np.inf],
        "odds": [0, 0],
    }.items(),
)
def test_the_hazard_at_zero_and_infinity(name, limits):
    assert_allclose(values(name)["hazard"][-2:], limits, rtol=1e-12)


@each_family
def test_samples_follow_the_law(name):
    draws = FAMILIES[name][0].sample(jax.random.key(0), (2000,))
    finite = np.isfinite(draws)
    dead = 1 - values(name)["survival"][-1]
    assert abs(finite.mean() - dead) < 0.03
    assert stats.kstest((1 - survival(name, draws[finite])) / dead, "uniform").pvalue > 0.001


@jax.jit
def gradients(law, times):
    """Those of the logarithms at each time, and of S itself, along the law's own parameters."""

    def outputs(law):
        logs = jnp.stack([law.log_survival(times), law.log_risk(times), law.log_hazard(times)])
        return jnp.vstack([jnp.where(jnp.abs(logs) < 1e30, logs, 0), law.survival(times)[None]])

    value, pull = jax.vjp(outputs, law)
    slopes = jax.vmap(pull)(jnp.eye(value.size, dtype=value.dtype).reshape(-1, *value.shape))[0]
    along = sum(jax.tree.leaves(jax.tree.map(jnp.multiply, slopes, law)))
    return value, along.reshape(value.shape)


BUILT_IN = [name for name in FAMILIES if "own" not in name]


@pytest.mark.parametrize("name", BUILT_IN)
def test_gradients_match_differences_from_zero_to_infinity(name, x64):
    law = FAMILIES[name][0]
    up, down = (
        gradients(jax.tree.map(lambda a, h=h: a * h, law), EXTREMES)[0]
        for h in (1 + 1e-6, 1 - 1e-6)
    )
    value, slope = gradients(law, EXTREMES)
    smooth = np.s_[:, 1:-1] if " as " in name else np.s_[:]  # A limit can jump at a special case.
    gap = np.abs(slope - (up - down) / 2e-6)
    assert np.isfinite(slope).all()
    np.testing.assert_array_less(gap[smooth], (1e-6 * abs(slope) + 1e-7 * (1 + abs(value)))[smooth])


@pytest.mark.parametrize("name", BUILT_IN)
def test_gradients_are_finite_in_float32_too(name):
    value, slope = gradients(FAMILIES[name][0], EXTREMES.astype(np.float32))
    assert slope.dtype == np.float32 and np.isfinite(slope).all()
    assert_allclose(value[3, 2:4], values(name)["survival"][1:3], rtol=2e-5)


@pytest.mark.parametrize("name", ["weibull", "log-logistic", "makeham", "piecewise"])
def test_quantiles_and_areas_have_gradients(name, x64):
    @jax.jit
    def outputs(law):
        def both(law):
            return jnp.stack([law.quantile(0.3), law.rmst(2.0), law.given(START).mean()])

        return jax.jvp(both, (law,), (law,))

    law = FAMILIES[name][0]
    up, down = (outputs(jax.tree.map(lambda a, h=h: a * h, law))[0] for h in (1 + 1e-5, 1 - 1e-5))
    value, slope = outputs(law)
    assert_allclose(slope, (up - down) / 2e-5, rtol=1e-6, atol=1e-8)
    left = integrate.quad(lambda t: survival(name, t), START, np.inf, epsrel=1e-10)[0]
    assert_allclose(value[2], START + left / survival(name, START), rtol=1e-8)
