"""Simulation-based calibration (Talts and others, 2018) of the Weibull and MTLR samplers.

Parameters are drawn from the prior and data from them. The rank of each true value among the
posterior's draws is then uniform, if the sampler is right. The log-likelihood is ranked too.
"""

import warnings
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Normal
from scipy import stats

import jaxsurv as js
from jaxsurv.models.mtlr.objective import NORMALS

ROWS, KEPT, BINS = 100, 99, 20
WEIBULL, MTLR = js.Parametric(js.Weibull), js.MTLR(cuts=[0.25, 0.5, 1, 1.5, 2], l2=1)
PRIORS = {"intercept": Normal(0, 1), "coef": Normal(0, 0.5), "shape:intercept": Normal(0, 0.3)}


def covariates(key):
    x = jax.random.normal(key, (ROWS, 2))
    return x - x.mean(axis=0)  # The prior of an intercept is at the means.


def ranks(model, truth, draws, x, y):
    def quantities(params):
        own = {name: value for name, value in params.items() if name != "cuts"}
        return own | {"log_likelihood": model.log_likelihood(params, x, y).sum()}

    thinned = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[::10][:KEPT], draws.params)
    below = jax.tree.map(jnp.less, jax.vmap(quantities)(thinned), quantities(truth))
    return {"rank": jax.tree.map(lambda a: a.sum(axis=0), below), "posterior": draws}


def weibull(key, scenario):
    keys = iter(jax.random.split(key, 6))
    truth = {name: PRIORS[name].sample(next(keys), (2,) * (name == "coef")) for name in PRIORS}
    x = covariates(next(keys))
    y = js.simulate(next(keys), WEIBULL.distribution(truth, x), censoring=js.Exponential(0.3))
    return ranks(WEIBULL, truth, js.nuts(next(keys), WEIBULL, x, y, priors=PRIORS, draws=250), x, y)


@dataclass(frozen=True)
class FixedPrior:
    """MTLR's default prior, centred on given hazards rather than on those of each data set."""

    def design(self, x, rows):
        return MTLR.design(x, rows)

    def arrange(self, x, y, weights, cluster):
        return self, *MTLR.arrange(x, y, weights, cluster)[1:]

    def objective(self, x, y, weights):
        own, level = MTLR.kernel.objective(x, y, weights), jnp.full(len(MTLR.cuts), -1.5)
        centred = replace(own, start=jnp.pad(level[:, None], ((0, 0), (0, 2))).ravel(), level=level)
        return replace(centred.smooth(NORMALS), start=own.start)


def mtlr(key, scenario):
    keys, model = iter(jax.random.split(key, 6)), FixedPrior()
    x, ones = covariates(next(keys)), jnp.ones(ROWS)
    prior = model.objective(
        *model.arrange(model.design(x, ROWS), js.Surv(ones), ones, None)[1:], ones
    )
    slope, root = jax.grad(prior.penalty)(0 * prior.start), jax.hessian(prior.penalty)(prior.start)
    covariance = jnp.linalg.inv(root)
    truth = prior.params(
        jax.random.multivariate_normal(next(keys), -covariance @ slope, covariance)
    )
    # The likelihood is exact when censoring falls on the cuts.
    end = jax.random.choice(next(keys), truth["cuts"][2:], (ROWS,))
    y = js.simulate(next(keys), MTLR.distribution(truth, x), end=end)

    return ranks(MTLR, truth, js.nuts(next(keys), model, x, y, draws=250), x, y)


def main(output, count):
    print(f"\nUniformity of ranks in {count} data sets of {ROWS} rows: chi-squared, {BINS} bins")
    for name, function in {"Weibull": weibull, "MTLR": mtlr}.items():
        with warnings.catch_warnings(action="ignore", category=js.JaxsurvWarning):
            study = js.study(function, replicates=count, progress=False)
        found = [a for key, a in study.results[0].items() if key.startswith("rank")]
        columns = np.hstack([a.reshape(count, -1) for a in found]).T * BINS // (KEPT + 1)
        p = np.array([stats.chisquare(np.bincount(a, minlength=BINS)).pvalue for a in columns])
        verdict = "uniform" if p.min() > 0.05 / len(p) else "NOT UNIFORM"
        output.failures += [f"{name}'s ranks"] * (verdict != "uniform")
        failures = dict(study.failures()[["cause", "count"]].to_numpy())
        print(
            f"  {name:<10}{len(p)} quantities, p from {p.min():.3f} to {p.max():.3f}: {verdict}. "
            f"{study.seconds['run']:.0f} s. Flagged, and ranked all the same: {failures or 'none'}",
            flush=True,
        )
