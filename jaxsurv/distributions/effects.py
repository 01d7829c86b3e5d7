"""The two ways in which covariates move a baseline distribution."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, family, verb


def _times(value: Array, log_factor: Array) -> Array:
    """`value * exp(log_factor)`, with a gradient of 0 where that is infinite."""
    endless = jnp.isinf(value)
    return jnp.where(endless, value, jnp.where(endless, 0, value) * jnp.exp(log_factor))


@dataclass(frozen=True, eq=False)
class Effect(Distribution):
    """A baseline, changed by the logarithm of a factor."""

    baseline: Distribution
    log_factor: Any

    @property
    def has_events_at_zero(self) -> bool:  # type: ignore[override]
        return self.baseline.has_events_at_zero

    def simplified(self) -> Distribution:
        """The same distribution as a member of the baseline's family, if it is one."""
        baseline = (
            self.baseline.simplified() if isinstance(self.baseline, Effect) else self.baseline
        )
        member = self._member(baseline)
        return type(self)(baseline, self.log_factor) if member is None else member

    def _member(self, baseline: Distribution) -> Distribution | None:
        raise NotImplementedError


@family
class Accelerated(Effect):
    """Any `baseline` with its lifetimes multiplied: S(t) = S0(t / exp(`log_factor`))."""

    def _member(self, baseline: Distribution) -> Distribution | None:
        return baseline._rescaled(self.log_factor)

    @property
    def breaks(self) -> tuple[Any, ...] | None:
        own = self.baseline.breaks
        return own and tuple(time * jnp.exp(self.log_factor) for time in own)

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        own_time = time * jnp.exp(-self.log_factor)
        log_hazard, total = self.baseline.hazards(own_time, log_time - self.log_factor, log_ratio)
        return log_hazard - self.log_factor, total

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self.baseline.log_hazard(_times(time, -self.log_factor)) - self.log_factor

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        return self.baseline.cumulative_hazard(_times(time, -self.log_factor))

    @verb
    def log_cumulative_hazard(self, time: Any) -> Array:
        return self.baseline.log_cumulative_hazard(_times(time, -self.log_factor))

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return _times(self.baseline.inverse_cumulative_hazard(total), self.log_factor)

    @verb
    def mean(self) -> Array:
        return _times(self.baseline.mean(), self.log_factor)

    @verb
    def rmst(self, tau: Any) -> Array:
        return _times(self.baseline.rmst(_times(tau, -self.log_factor)), self.log_factor)


@family
class Proportional(Effect):
    """Any `baseline` with its hazard multiplied: h(t) = h0(t) exp(`log_factor`)."""

    def _member(self, baseline: Distribution) -> Distribution | None:
        return baseline._multiplied(self.log_factor)

    @property
    def breaks(self) -> tuple[Any, ...] | None:
        return self.baseline.breaks

    @verb
    def rmst(self, tau: Any) -> Array:
        simple = self.simplified()
        return Distribution.rmst(simple, tau) if isinstance(simple, Effect) else simple.rmst(tau)

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        return self.baseline.hazards(time, log_time, log_ratio + self.log_factor)

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self.baseline.log_hazard(time) + self.log_factor

    @verb
    def hazard(self, time: Any) -> Array:
        return _times(self.baseline.hazard(time), self.log_factor)

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        return _times(self.baseline.cumulative_hazard(time), self.log_factor)

    @verb
    def log_cumulative_hazard(self, time: Any) -> Array:
        return self.baseline.log_cumulative_hazard(time) + self.log_factor

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return self.baseline.inverse_cumulative_hazard(_times(total, -self.log_factor))
