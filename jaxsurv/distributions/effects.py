"""The two ways in which covariates move a baseline distribution."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, verb
from jaxsurv.distributions.power_law import PowerLaw


@dataclass(frozen=True, eq=False)
class Effect(Distribution):
    """A baseline, changed by the logarithm of a factor."""

    baseline: Distribution
    log_factor: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Accelerated(Effect):
    """Lifetimes multiplied by the factor: S(t) = S0(t / factor)."""

    def simplified(self) -> Distribution:
        """The same distribution as a member of the baseline's family, if it is one."""
        return (
            self.baseline.rescaled(self.log_factor) if isinstance(self.baseline, PowerLaw) else self
        )

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        own_time = time * jnp.exp(-self.log_factor)
        log_hazard, total = self.baseline.hazards(own_time, log_time - self.log_factor, log_ratio)
        return log_hazard - self.log_factor, total

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self.baseline.log_hazard(time * jnp.exp(-self.log_factor)) - self.log_factor

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        return self.baseline.cumulative_hazard(time * jnp.exp(-self.log_factor))

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return self.baseline.inverse_cumulative_hazard(total) * jnp.exp(self.log_factor)

    @verb
    def mean(self) -> Array:
        return self.baseline.mean() * jnp.exp(self.log_factor)

    @verb
    def rmst(self, tau: Any) -> Array:
        return self.baseline.rmst(tau * jnp.exp(-self.log_factor)) * jnp.exp(self.log_factor)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Proportional(Effect):
    """Hazards multiplied by the factor: h(t) = h0(t) * factor."""

    def simplified(self) -> Distribution:
        """The same distribution as a member of the baseline's family, if it is one."""
        if isinstance(self.baseline, PowerLaw):
            return self.baseline.rescaled(-self.log_factor / self.baseline.power)
        return self

    @verb
    def rmst(self, tau: Any) -> Array:
        simple = self.simplified()
        return Distribution.rmst(self, tau) if simple is self else simple.rmst(tau)

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        return self.baseline.hazards(time, log_time, log_ratio + self.log_factor)

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self.baseline.log_hazard(time) + self.log_factor

    @verb
    def hazard(self, time: Any) -> Array:
        return self.baseline.hazard(time) * jnp.exp(self.log_factor)

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        return self.baseline.cumulative_hazard(time) * jnp.exp(self.log_factor)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return self.baseline.inverse_cumulative_hazard(total * jnp.exp(-self.log_factor))
