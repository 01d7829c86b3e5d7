import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from scipy import special, stats

import jaxsurv as js
from tests.inference.test_maximize import OwnModel
from tests.support import WEIBULL, scipy_log_likelihood, simulate

KEY = jax.random.key(0)
X, TIME, EVENT = simulate(rows=25, columns=1)
X, Y = X + 2, js.Surv(TIME, EVENT)


def assert_matches_grid(draws, values, log_density):
    """Compare the first two moments of the draws with those of a density on a grid."""
    weights = special.softmax(log_density)
    for got, value in zip(draws, values, strict=True):
        mean = np.sum(weights * value)
        for statistic, wanted in [
            (got, mean),
            ((got - mean) ** 2, np.sum(weights * (value - mean) ** 2)),
        ]:
            assert abs(statistic.mean() - wanted) < 4.5 * array_stats.mcse(np.asarray(statistic))


@pytest.mark.parametrize("form", ["aft", "ph"])
def test_bounded_priors_on_a_small_sample_give_the_exact_posterior(form):
    level = stats.norm(2 if form == "aft" else -3, 0.3)
    priors = {
        "intercept": dist.Normal(level.mean(), 0.3),
        "coef": dist.HalfNormal(0.2),
        "shape": dist.Uniform(0.5, 1.5),
    }
    got = js.nuts(KEY, js.Parametric(js.Weibull, form), X, Y, priors=priors, draws=2000).params
    middles = (np.arange(50) + 0.5) / 50
    centred, coef, shape = np.meshgrid(level.mean() + 3 * (middles - 0.5), middles, middles + 0.5)
    eta = centred[..., None] + coef[..., None] * (X[:, 0] - X.mean())
    scale = np.exp(eta if form == "aft" else -eta / shape[..., None])
    log_density = scipy_log_likelihood(TIME, EVENT, shape[..., None], scale).sum(axis=-1)
    log_density += level.logpdf(centred) + stats.norm(0, 0.2).logpdf(coef)
    draws = got["intercept"], got["coef"][..., 0], np.exp(got["shape:intercept"])
    assert_matches_grid(draws, (centred - coef * X.mean(), coef, shape), log_density)


def test_a_monotonic_term_with_its_own_priors_gives_the_exact_posterior():
    levels = np.arange(25) % 3
    priors = {
        "intercept": dist.Uniform(2, 3),
        "coef[0]": dist.Normal(0.2, 0.3),
        "simplex[0]": dist.Dirichlet(np.array([3.0, 2.0])),
    }
    x = js.Design(levels[:, None], monotonic={0: 2})
    got = js.nuts(KEY, js.Parametric(js.Exponential), x, Y, priors=priors, draws=2000).params
    middles = (np.arange(50) + 0.5) / 50
    level, step, share = np.meshgrid(2 + middles, 3 * middles - 1.3, middles)
    reached = np.stack([0 * share, share, 1 + 0 * share], axis=-1)[..., levels]
    scale = np.exp(level[..., None] + 2 * step[..., None] * reached)
    log_density = scipy_log_likelihood(TIME, EVENT, 1, scale).sum(axis=-1)
    log_density += stats.norm(0.2, 0.3).logpdf(step) + stats.beta(3, 2).logpdf(share)
    draws = got["intercept"], got["coef"][..., 0], got["simplex[0]"][..., 0]
    assert_matches_grid(draws, (level, step, share), log_density)


def test_it_runs_under_jit_and_vmap_and_reports_a_bad_replicate():
    x, time, event = simulate(rows=200)
    times = np.stack([time, 10 * time, -time])
    run = jax.jit(
        jax.vmap(lambda key, t: js.nuts(key, WEIBULL, x, js.Surv(t, event), chains=2, draws=450))
    )
    result, fit = (
        run(jax.random.split(KEY, 3), times),
        js.maximize(WEIBULL, x, js.Surv(time, event)),
    )
    coef = np.asarray(result.params["coef"])
    assert coef.shape == (3, 2, 450, 2) and coef.dtype == np.float32
    assert result.status.tolist() == [0, 0, js.Status.INVALID_DATA] and np.isnan(coef[2]).all()
    assert_allclose(coef[:2].mean(axis=(1, 2)), [fit.params["coef"]] * 2, atol=0.015)
    assert_allclose(coef[:2].std(axis=(1, 2)), [fit.std_error["coef"]] * 2, rtol=0.15)


def test_duplicated_rows_in_clusters_do_not_narrow_the_posterior():
    x, time, event = simulate(rows=300)
    rows = np.tile(np.arange(300), 4)
    result = js.nuts(KEY, WEIBULL, x[rows], js.Surv(time, event)[rows], cluster=rows)
    wanted = js.maximize(WEIBULL, x, js.Surv(time, event), robust=True).std_error["coef"]
    assert_allclose(result.params["coef"].std(axis=(0, 1)), wanted, rtol=0.07)


def test_a_users_model_is_sampled_with_the_priors_given():
    priors = {"level": dist.Normal(0, 10), "slopes": dist.Exponential(5.0)}
    got = js.nuts(KEY, OwnModel(), X, Y, priors=priors).params
    level, slope = np.meshgrid(np.linspace(-2, 5, 200), (np.arange(200) + 0.5) / 100)
    scale = np.exp(level[..., None] + slope[..., None] * X[:, 0])
    log_density = scipy_log_likelihood(TIME, EVENT, 1, scale).sum(-1) - level**2 / 200 - 5 * slope
    assert_matches_grid((got["level"], got["slopes"][..., 0]), (level, slope), log_density)
    with pytest.raises(ValueError, match="no default priors"):
        js.nuts(KEY, OwnModel(), X, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"slope": dist.Normal()}}, "No parameter takes"),
        ({"priors": {"coef[3]": dist.Normal()}}, "No parameter takes"),
        ({"priors": {"coef": dist.Normal(np.zeros(3))}}, r"shape \(3,\)"),
        ({"priors": {"coef": stats.norm()}}, "NumPyro distribution"),
        ({"priors": {"shape": dist.Normal()}}, "shape is positive"),
        ({"draws": 0}, "`draws` must be"),
        ({"target_accept": 95}, "between 0 and 1"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.nuts(KEY, WEIBULL, X, Y, **options)


def test_the_likelihood_drops_into_a_numpyro_model_with_centre_effects():
    x, time, event = simulate(rows=600, columns=1)
    effects, centre = np.linspace(-0.8, 0.8, 6), np.arange(600) % 6
    y = js.Surv(time * np.exp(effects[centre]), event)

    def model():
        params = {
            "intercept": 0.0,
            "coef": numpyro.sample("coef", dist.Normal(jnp.zeros(1))),
            "shape:intercept": numpyro.sample("log_shape", dist.Normal()),
        }
        spread = numpyro.sample("spread", dist.HalfNormal())
        level = numpyro.sample("level", dist.Normal(np.log(10), spread).expand([6]))
        numpyro.factor(
            "y", WEIBULL.log_likelihood(params, js.Design(x, offset=level[centre]), y).sum()
        )

    sampler = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model), num_warmup=200, num_samples=300, progress_bar=False
    )
    sampler.run(KEY)
    assert_allclose(sampler.get_samples()["level"].mean(axis=0), np.log(10) + effects, atol=0.25)
