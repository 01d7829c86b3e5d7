"""The exponential distribution."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import family, verb
from jaxsurv.distributions.power_law import PowerLaw
from jaxsurv.distributions.recipe import Recipe


@family
class Exponential(PowerLaw):
    """Lifetimes with the constant hazard `rate`, as in R's `dexp`."""

    rate: Any

    has_events_at_zero: ClassVar[bool] = True

    @classmethod
    def recipe(cls) -> Recipe:
        return cls._recipe(lambda: cls(1.0))

    @property
    def power(self) -> Any:
        return 1.0

    @property
    def log_scale(self) -> Array:
        return -jnp.log(self.rate)

    def _rescaled(self, log_factor: Array) -> Self:
        return type(self)(self.rate * jnp.exp(-log_factor))

    def remaining(self, time: Any) -> Self:
        return type(self)(self.rate + 0 * time)

    def _logs(self, time: Array, log_time: Array) -> tuple[Array, Array]:
        log_total = log_time - self.log_scale
        return jnp.broadcast_to(-self.log_scale, log_total.shape), log_total

    @verb
    def rmst(self, tau: Any) -> Array:
        return self.risk(tau) / self.rate
