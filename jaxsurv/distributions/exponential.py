"""The exponential distribution."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import verb
from jaxsurv.distributions.power_law import PowerLaw


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Exponential(PowerLaw):
    """Lifetimes with the constant hazard `rate`, as in R's `dexp`."""

    rate: Any

    has_events_at_zero: ClassVar[bool] = True

    @classmethod
    def standard(cls, *predictors: Array) -> Self:
        return cls(1.0)

    @property
    def power(self) -> Any:
        return 1.0

    @property
    def log_scale(self) -> Array:
        return -jnp.log(self.rate)

    def rescaled(self, log_factor: Array) -> Self:
        return type(self)(self.rate * jnp.exp(-log_factor))

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        log_rate = log_ratio - self.log_scale
        total = jnp.exp(log_rate + log_time)
        return jnp.broadcast_to(log_rate, total.shape), total

    @verb
    def rmst(self, tau: Any) -> Array:
        return self.risk(tau) / self.rate
