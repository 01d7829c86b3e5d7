import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import jaxsurv as js
from jaxsurv.distributions.effects import Accelerated, Proportional
from tests.support import LogLogistic, reference

FAMILIES = {
    "falling": (js.Weibull(0.6, 3.0), stats.weibull_min(0.6, scale=3)),
    "rising": (js.Weibull(4.0, 3.0), stats.weibull_min(4, scale=3)),
    "exponential": (js.Exponential(0.5), stats.expon(scale=2)),
    "own": (LogLogistic(2.5, 3.0), stats.fisk(2.5, scale=3)),
    "accelerated": (Accelerated(LogLogistic(2.5, 1.0), np.log(3)), stats.fisk(2.5, scale=3)),
    "proportional": (Proportional(js.Weibull(2.0, 6.0), np.log(4)), stats.weibull_min(2, scale=3)),
}
each_family = pytest.mark.parametrize(("law", "known"), FAMILIES.values(), ids=FAMILIES)
TIMES, P = np.array([0.01, 0.7, 3, 6]), np.array([1e-9, 0.3, 0.999])


@each_family
def test_verbs_match_scipy(law, known):
    assert_allclose(law.survival(TIMES), known.sf(TIMES), rtol=1e-12)
    assert_allclose(law.risk(TIMES), known.cdf(TIMES), rtol=1e-12)
    assert_allclose(law.density(TIMES), known.pdf(TIMES), rtol=1e-12)
    assert_allclose(law.hazard(TIMES), known.pdf(TIMES) / known.sf(TIMES), rtol=1e-12)
    assert_allclose(law.quantile(P), known.ppf(P), rtol=1e-11)
    assert_allclose([law.median(), law.mean()], [known.median(), known.mean()], rtol=1e-9)
    areas = [integrate.quad(known.sf, 0, t, epsrel=1e-12)[0] for t in TIMES]
    assert_allclose(law.rmst(TIMES), areas, rtol=1e-9)


@each_family
def test_the_ends_of_the_range(law, known):
    assert_array_equal(law.survival([0, np.inf]), [1, 0])
    assert_array_equal(law.quantile([0, 1, 1.5]), [0, np.inf, np.nan])
    assert_allclose(law.rmst([0, np.inf]), [0, known.mean()], rtol=1e-9)


@each_family
def test_samples_follow_the_law(law, known):
    assert stats.kstest(law.sample(jax.random.key(0), (4000,)), known.cdf).pvalue > 0.001


@each_family
def test_gradients_match_differences(law, known, x64):
    def outputs(law):
        return jnp.stack([law.quantile(0.3), law.rmst(2.0), law.log_density(2.0)])

    slope = jax.jit(lambda law: jax.jvp(outputs, (law,), (law,))[1])(law)
    up, down = (
        jax.jit(outputs)(jax.tree.map(lambda a, h=h: a * h, law)) for h in (1 + 1e-5, 1 - 1e-5)
    )
    assert_allclose(slope, (up - down) / 2e-5, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("case", reference("tails").values(), ids=reference("tails"))
def test_far_tails_match_mpmath(case):
    law, times = getattr(js, case["model"])(**case["parameters"]), np.array(case["times"], float)
    verbs = {"log_survival": law.log_survival, "log_cdf": law.log_risk, "log_pdf": law.log_density}
    for name, verb in (verbs | {"log_hazard": law.log_hazard}).items():
        assert_allclose(verb(times), case[name], rtol=1e-10, atol=1e-300)


def test_the_weibull_at_time_zero_and_with_invalid_parameters():
    assert_array_equal(js.Weibull(np.array([0.5, 1, 2]), 4.0).hazard(0), [np.inf, 0.25, 0])
    assert np.isnan(js.Weibull(np.array([-1.0, 1]), np.array([1.0, -1])).survival(2)).all()
    slopes = jax.grad(lambda law: law.cumulative_hazard(0.0) + law.rmst(0.0))(js.Weibull(0.5, 2.0))
    assert (slopes.shape, slopes.scale) == (0, 0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 2e-5)])
def test_the_weibull_restricted_mean_at_every_shape_and_horizon(dtype, tolerance):
    shape, tau = np.geomspace(0.1, 300, 30)[:, None], np.geomspace(1e-6, 1e20, 300)[None]
    shape, tau = shape.astype(dtype), tau.astype(dtype)
    with np.errstate(over="ignore"):
        order, total = 1 / shape.astype(float), tau.astype(float) ** shape
    wanted = np.where(total < 1e-17, tau, special.gamma(1 + order) * special.gammainc(order, total))
    assert_allclose(js.Weibull(shape, 1.0).rmst(tau), wanted, rtol=tolerance)


def test_mean_and_scale_convert():
    law = js.Weibull.from_mean(shape=1.7, mean=900.0)
    assert_allclose(stats.weibull_min(1.7, scale=law.scale).mean(), 900, rtol=1e-13)


def test_a_mean_that_does_not_exist_is_not_a_number():
    assert not np.isfinite(LogLogistic(0.9, 1.0).mean())


def test_parameters_broadcast_and_keep_their_dtype(x64):
    law = js.Weibull(jnp.ones((5, 1), jnp.float32), jnp.arange(1, 4, dtype=jnp.float32))
    values = law[..., None].survival(jnp.ones(7, jnp.float32))
    assert (values.shape, values.dtype) == ((5, 3, 7), np.float32)
    assert law.sample(jax.random.key(0), (2,)).shape == (2, 5, 3)


def test_a_mixture_is_the_averaged_curve():
    scales, weights = np.array([1.0, 5, 40, 1e6]), np.array([1.0, 2, 1, 0])
    members, mixture = (
        stats.weibull_min(2, scale=scales),
        js.Mixture(js.Weibull(2.0, scales), weights),
    )
    survival = members.sf(TIMES[:, None]) @ weights / 4
    assert_allclose(mixture.survival(TIMES), survival, rtol=1e-13)
    assert_allclose(mixture.hazard(TIMES), members.pdf(TIMES[:, None]) @ weights / 4 / survival)
    assert_allclose(members.cdf(mixture.quantile(P)[:, None]) @ weights / 4, P, rtol=1e-10)
    assert_allclose(mixture.mean(), members.mean() @ weights / 4)
    # Long after every curve has underflowed, the hardiest member is all that is left.
    assert_allclose(mixture.hazard(4000.0), 2 * 4000 / 40**2)
    assert_allclose(mixture.cumulative_hazard(4000.0), 100**2 + np.log(4))


def test_the_likelihood_of_every_kind_of_row():
    law, known = FAMILIES["falling"]
    y = js.Surv.interval([2, 2, 0, 1, 0], [2, np.inf, 2, 2, np.inf], entry=[0, 1, 0, 0.5, 0])
    wanted = [
        known.pdf(2),
        known.sf(2) / known.sf(1),
        known.cdf(2),
        (known.sf(1) - known.sf(2)) / known.sf(0.5),
        1,
    ]
    assert_allclose(law.log_likelihood(y), np.log(wanted), rtol=1e-13)
    assert_allclose(js.Exponential(0.5).log_likelihood(js.Surv([0.0])), [np.log(0.5)])
