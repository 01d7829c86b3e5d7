"""The Cox model written from its definition, with a dense matrix of who is at risk."""

import jax
import jax.numpy as jnp
import numpy as np


class DenseCox:
    """Needs float64. `factor(time)` gives what each covariate is multiplied by at a time."""

    def __init__(self, data, columns, efron=True, factor=lambda time: 1.0):
        terms = []
        for (site, time), tied in data[data.event].groupby(["site", "time"]):
            at_risk = ((data.site == site) & (data.start < time) & (time <= data.time)).to_numpy()
            dying = data.index.isin(tied.index)
            for k in range(len(tied)):
                share = at_risk - efron * dying * k / len(tied)
                terms.append(
                    (site, time, share, dying / len(tied), factor(time) * np.ones(len(columns)))
                )
        self.site, self.time, self.at_risk, self.dying, self.factor = map(
            np.array, zip(*terms, strict=True)
        )
        self.x, self.weights, self.cluster = data[columns].to_numpy(), data.w.to_numpy(), data.id

    def _totals(self, coef, weights):
        return (self.at_risk * jnp.exp((self.factor * coef) @ self.x.T)) @ weights

    def log_likelihood(self, coef, weights):
        own = jnp.sum(self.dying * weights * ((self.factor * coef) @ self.x.T))
        return own - (self.dying @ weights) @ jnp.log(self._totals(coef, weights))

    def jumps(self, coef, weights):
        return (self.dying @ weights) / self._totals(coef, weights)

    def cumulative_hazard(self, coef, jumps, x, sites, times):
        """Rows x times."""
        risks = jnp.exp(x @ (self.factor * coef).T) * (np.asarray(sites)[:, None] == self.site)
        return (risks * jumps) @ (self.time[:, None] <= np.asarray(times)).astype(float)

    def information(self, coef):
        return -jax.jit(jax.hessian(self.log_likelihood))(coef, self.weights)

    def score(self, coef):
        return jax.jit(jax.grad(self.log_likelihood))(coef, self.weights)

    def errors(self, quantity, coef, robust):
        """Of `quantity(coef, jumps)`: by the infinitesimal jackknife, or from the model."""
        weights, member = self.weights, self.cluster.to_numpy()[:, None] == np.unique(self.cluster)

        @jax.jit
        def errors(coef):
            bread, jumps = jnp.linalg.inv(self.information(coef)), self.jumps(coef, weights)
            whole = jax.jacfwd(lambda b, w: quantity(b, self.jumps(b, w)), (0, 1))
            by_coef, by_weights = whole(coef, weights)
            if robust:
                pulls = jax.jacfwd(jax.grad(self.log_likelihood), 1)(coef, weights)
                effects = (by_weights + by_coef @ bread @ pulls) * weights @ (member * 1.0)
                return jnp.linalg.norm(effects, axis=-1)
            own = jax.jacfwd(quantity, 1)(coef, jumps) ** 2 @ (jumps**2 / (self.dying @ weights))
            return jnp.sqrt(own + jnp.sum(by_coef @ bread * by_coef, axis=-1))

        return errors(coef)
