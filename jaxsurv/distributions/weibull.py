"""The Weibull distribution."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import family
from jaxsurv.distributions.power_law import PowerLaw
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.numerics.precision import keeps_float64


@family
class Weibull(PowerLaw):
    """Lifetimes with H(t) = (t / scale) ** shape, as in R's `dweibull`.

    The hazard rises if `shape` is above 1 and falls if it is below.
    """

    shape: Any
    scale: Any

    @classmethod
    def recipe(cls) -> Recipe:
        return cls._recipe(lambda shape: cls(jnp.exp(shape), 1.0), Parameter("shape"))

    @classmethod
    @keeps_float64
    def from_mean(cls, shape: Any, mean: Any) -> Self:
        """The Weibull with this shape and mean: scale = mean / Gamma(1 + 1 / shape)."""
        return cls(shape, mean / cls(shape, 1.0).mean())

    @property
    def power(self) -> Any:
        return self.shape

    @property
    def log_scale(self) -> Array:
        return jnp.log(self.scale)

    def _rescaled(self, log_factor: Array) -> Self:
        return type(self)(self.shape, self.scale * jnp.exp(log_factor))
