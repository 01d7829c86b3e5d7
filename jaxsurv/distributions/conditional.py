"""Lifetimes given survival to some time."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, family, verb


@family
class Remaining(Distribution):
    """T - `start`, given T > `start`."""

    baseline: Distribution
    start: Any

    @property
    def breaks(self) -> tuple[Any, ...] | None:
        own = self.baseline.breaks
        return own and tuple(time - self.start for time in own)

    @verb
    def log_hazard(self, time: Any) -> Array:
        return jnp.where(time < 0, -jnp.inf, self.baseline.log_hazard(self.start + time))

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        total = self.baseline.cumulative_hazard
        return jnp.maximum(total(self.start + jnp.where(time < 0, 0, time)) - total(self.start), 0)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        target = total + self.baseline.cumulative_hazard(self.start)
        time = jnp.maximum(self.baseline.inverse_cumulative_hazard(target) - self.start, 0)
        return jnp.where(total > 0, time, jnp.where(total == 0, 0 * target, jnp.nan))

    @verb
    def rmst(self, tau: Any) -> Array:
        if self.breaks is not None:  # A difference of areas loses every digit in the far tail.
            return Distribution.rmst(self, tau)
        area = self.baseline.rmst(self.start + jnp.maximum(tau, 0)) - self.baseline.rmst(self.start)
        return area / self.baseline.survival(self.start)


@family
class Delayed(Distribution):
    """`start` + T."""

    baseline: Distribution
    start: Any

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self.baseline.log_hazard(time - self.start)

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        return self.baseline.cumulative_hazard(time - self.start)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return self.start + self.baseline.inverse_cumulative_hazard(total)

    @verb
    def rmst(self, tau: Any) -> Array:
        return jnp.clip(tau, 0, self.start) + self.baseline.rmst(tau - self.start)

    def remaining(self, time: Any) -> Distribution:
        wait = self.start - time
        return Delayed(self.baseline.remaining(-wait * (wait < 0)), wait * (wait > 0))
