"""The log-logistic distribution."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import family, verb
from jaxsurv.distributions.family import FAR
from jaxsurv.distributions.log_linear import LogLinear
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.numerics import tails
from jaxsurv.numerics.special import log1mexp


@family
class LogLogistic(LogLinear):
    """Lifetimes with S(t) = 1 / (1 + (t / scale) ** shape), as in flexsurv's `dllogis`.

    `scale` is the median. The mean is infinite unless `shape` is above 1.
    """

    shape: Any
    scale: Any

    @classmethod
    def recipe(cls) -> Recipe:
        return Recipe(lambda shape: cls(jnp.exp(shape), 1.0), (Parameter("shape", start=1.5),))

    @property
    def _location(self) -> Any:
        return jnp.log(self.scale)

    @property
    def _spread(self) -> Any:
        return 1 / self.shape

    def _tails(self, w: Array) -> tails.Tails:
        return tails.logistic(w)

    def _end(self, late: Array) -> tuple[Any, Any]:
        return self._location - FAR, jnp.where(late, -1, 1 - self.shape)

    def _rescaled(self, log_factor: Array) -> Self:
        return type(self)(self.shape, self.scale * jnp.exp(log_factor))

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return self._from_log_time(total, lambda h: self._location + (h + log1mexp(h)) / self.shape)

    @verb
    def log_mean(self) -> Array:
        finite = self.shape > 1
        log_mean = self._location - jnp.log(jnp.sinc(1 / jnp.where(finite, self.shape, 2)))
        return self._if_valid(jnp.where(finite, log_mean, jnp.inf))
