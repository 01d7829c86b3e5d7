"""The Weibull distribution."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.power_law import PowerLaw
from jaxsurv.numerics.precision import keeps_float64


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Weibull(PowerLaw):
    """Lifetimes with H(t) = (t / scale) ** shape, as in R's `dweibull`.

    The hazard rises if `shape` is above 1 and falls if it is below.
    """

    shape: Any
    scale: Any

    ancillary: ClassVar[tuple[str, ...]] = ("shape",)

    @classmethod
    def standard(cls, *predictors: Array) -> Self:
        (log_shape,) = predictors
        return cls(jnp.exp(log_shape), 1.0)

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

    def rescaled(self, log_factor: Array) -> Self:
        return type(self)(self.shape, self.scale * jnp.exp(log_factor))
