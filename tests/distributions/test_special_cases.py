"""Reference values, and what is peculiar to single families."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import jaxsurv as js
from tests.support import OwnLogLogistic, OwnWeibull, reference

TIMES, P = np.array([0.01, 0.7, 3, 6]), np.array([1e-9, 0.3, 0.999])
MAKEHAM = reference("gompertz_makeham")
VERBS = {
    "hazard": "hazard",
    "cumhaz": "cumulative_hazard",
    "pdf": "density",
    "cdf": "cdf",
    "survival": "survival",
}


@jax.jit
def logarithms(law, times):
    return [f(times) for f in (law.log_survival, law.log_cdf, law.log_density, law.log_hazard)]


@pytest.mark.parametrize("case", reference("tails").values(), ids=reference("tails"))
def test_far_tails_match_mpmath(case, x64):
    law, count = getattr(js, case["model"])(**case["parameters"]), len(case["times"])
    got = np.array(logarithms(law, np.resize(case["times"], 9)))[:, :count]
    wanted = [case[name] for name in ("log_survival", "log_cdf", "log_pdf", "log_hazard")]
    assert_allclose(got, wanted, rtol=1e-10, atol=1e-300)


def makeham_values(case):
    law, count = js.GompertzMakeham(**case["parameters"]), len(case["times"])
    times = np.resize(case["times"], 15) * 1.0
    return law, {name: getattr(law, verb)(times)[:count] for name, verb in VERBS.items()}


@pytest.mark.parametrize("name", [name for name in MAKEHAM if name != "negative"])
def test_gompertz_makeham_matches_mpmath(name):
    case = MAKEHAM[name]
    law, values = makeham_values(case)
    for key, got in values.items():
        assert_allclose(got, case[key], rtol=1e-10)
    assert_allclose(law.quantile(case["p"]), case["quantile"], rtol=1e-10)
    assert_allclose(law.mean(), case["mean"], rtol=1e-10)


def test_a_negative_makeham_constant_gives_only_valid_values_and_works_from_a_later_age():
    case = MAKEHAM["negative"]
    law, values = makeham_values(case)
    for key, got in values.items():
        valid = np.array(case["hazard" if key in ("hazard", "pdf") else "cumhaz"]) >= 0
        assert_allclose(got, np.where(valid, case[key], np.nan), rtol=1e-10)
    assert_allclose(law.quantile(case["p"]), case["quantile"], rtol=1e-10)
    assert np.isnan(law.mean())
    adults, wanted = law.given(40), case["conditional_on_age_40"]
    assert_allclose(adults.survival([20, *wanted["times"]]), [1, *wanted["survival"]], rtol=1e-10)
    assert_allclose(adults.mean() - 40, wanted["mean_remaining"], rtol=1e-10)
    assert_allclose(adults.median(), wanted["median_age"], rtol=1e-10)
    assert adults.sample(jax.random.key(0), (6,)).min() > 40
    rows = law.log_likelihood(js.Surv([70.0, 70], [0, 0], entry=[40, 30]))
    assert_allclose(rows, [np.log(wanted["survival"][1]), np.nan])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 3e-4)])
def test_the_gamma_function_at_every_shape_and_quantile(dtype, tolerance):
    shape, p = np.geomspace(0.05, 2000, 40)[:, None], np.geomspace(0.02, 0.5, 30)
    time = np.hstack([special.gammaincinv(shape, p), special.gammainccinv(shape, p**9)])
    shape, time = (a.astype(dtype) for a in (shape, time))
    law, exact = js.Gamma(shape, dtype(1)), (shape.astype(float), time.astype(float))
    assert_allclose(law.survival(time), special.gammaincc(*exact), rtol=tolerance)


def test_the_generalized_gamma_is_smooth_through_the_log_normal(x64):
    def value(q):
        law = js.GeneralizedGamma(0.3, 0.8, q)
        return jnp.array([*law.log_survival(TIMES[1:]), law.log_mean()])

    step, slope = 1e-4, jax.jacfwd(value)
    q = np.array([0, 1e-9, -step, step])
    values, slopes, bends = jax.jit(jax.vmap(lambda q: (value(q), slope(q), jax.jacfwd(slope)(q))))(
        q
    )
    assert_allclose(slopes[0], (values[3] - values[2]) / (2 * step), rtol=1e-7)
    assert_allclose(bends[0], (slopes[3] - slopes[2]) / (2 * step), rtol=1e-6)
    assert_allclose(bends[1], bends[0], rtol=1e-7)


def test_families_with_equally_many_parameters_never_share_compiled_code():
    families = js.Weibull, js.LogNormal, js.LogLogistic, js.Gamma, js.Gompertz, OwnWeibull
    structures = [jax.tree.structure(family(1.0, 2.0)) for family in families]
    assert [structures.count(each) for each in structures] == [1] * len(families)


def test_a_spline_that_falls_has_no_values_there():
    law = js.RoystonParmar([0.0, 1.0, 0.9], [1.0, 3.0, 9.0])
    assert not law.rises and np.isfinite(law.hazard(1.5))
    assert np.isnan([law.hazard(8.0), law.survival(8.0)]).all()


def test_a_piece_includes_its_end_and_may_have_no_hazard():
    law = js.PiecewiseExponential([0.5, 0, 2, 0], [0.3, 1, 2])
    assert_allclose(law.hazard([0, 0.1 + 0.2, 0.31, 2, 3]), [0.5, 0.5, 0, 2, 0])
    assert_allclose(law.survival(np.inf), np.exp(-2.15))
    assert_allclose(law.inverse_cumulative_hazard([0.15, 0.35, 2.2]), [0.3, 1.1, np.inf])
    assert law.mean() == np.inf


def test_a_hazard_that_quadrature_cannot_resolve_is_not_a_number():
    @js.family
    class Jump(js.Distribution):
        at: float

        def hazard(self, time):
            return jnp.where(time > self.at, 1.0, 0.01)

    assert_allclose(Jump(1.0).cumulative_hazard([0.5, 1.7]), [0.005, np.nan])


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


def test_a_mean_that_does_not_exist_is_infinite_and_one_that_barely_does_is_right():
    means = OwnLogLogistic(np.array([0.9, 1, 1.02]), 1.0).mean()
    assert_allclose(means, [np.inf, np.inf, stats.fisk(1.02).mean()], rtol=1e-8)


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
    law, known = js.Weibull(0.6, 3.0), stats.weibull_min(0.6, scale=3)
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
