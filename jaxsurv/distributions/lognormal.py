"""The log-normal distribution."""

import math
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array

from jaxsurv.distributions.base import family, verb
from jaxsurv.distributions.log_linear import LogLinear
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.numerics import tails


@family
class LogNormal(LogLinear):
    """Lifetimes whose logarithms are normal, as in R's `dlnorm`. The hazard rises, then falls."""

    meanlog: Any
    sdlog: Any

    unbounded: ClassVar = ("meanlog",)

    @classmethod
    def recipe(cls) -> Recipe:
        return Recipe(lambda sdlog: cls(0.0, jnp.exp(sdlog)), (Parameter("sdlog"),), costly=True)

    @property
    def _location(self) -> Any:
        return self.meanlog

    @property
    def _spread(self) -> Any:
        return self.sdlog

    def _tails(self, w: Array) -> tails.Tails:
        return tails.normal(w)

    def _end(self, late: Array) -> tuple[Any, Any]:
        return self.meanlog, -1.0

    def _rescaled(self, log_factor: Array) -> Self:
        return type(self)(self.meanlog + log_factor, self.sdlog)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return self._from_log_time(total, lambda h: self.meanlog + self.sdlog * _normal_at(h))

    @verb
    def log_mean(self) -> Array:
        return self._if_valid(self.meanlog + self.sdlog**2 / 2)

    @verb
    def rmst(self, tau: Any) -> Array:
        return self._area(tau, self._rescaled(self.sdlog**2))


def _normal_at(total: Array) -> Array:
    """The standard normal value with this cumulative hazard."""
    early, far = total < math.log(2), total > -0.8 * math.log(jnp.finfo(total.dtype).tiny)
    near = jnp.where(far, 1, total)
    w = ndtri(jnp.where(early, -jnp.expm1(-near), jnp.exp(-near)))
    # Where S underflows, H = w ** 2 / 2 + log(w) + ... is solved by substitution.
    excess = 2 * (jnp.where(far, total, 100) - tails.LOG_ROOT_TAU)
    square = excess
    for _ in range(4):
        square = excess - jnp.log(square) - (2 - (5 - 74 / 3 / square) / square) / square
    return jnp.where(far, jnp.sqrt(square), jnp.where(early, w, -w))
