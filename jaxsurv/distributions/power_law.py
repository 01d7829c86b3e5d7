"""What the Weibull and exponential families share."""

import math
from abc import abstractmethod
from typing import Any, Self

import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, verb
from jaxsurv.numerics.special import scaled_lower_gamma


class PowerLaw(Distribution):
    """A family with H(t) = (t / scale) ** power, which both kinds of effect keep closed."""

    @property
    @abstractmethod
    def power(self) -> Any:
        """The exponent of time in H(t)."""

    @property
    @abstractmethod
    def log_scale(self) -> Array:
        """The logarithm of the time at which H(t) = 1."""

    @abstractmethod
    def rescaled(self, log_factor: Array) -> Self:
        """The member whose lifetimes are exp(`log_factor`) times as long."""

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        log_total = self.power * (log_time - self.log_scale) + log_ratio
        return jnp.log(self.power) + log_total - log_time, jnp.exp(log_total)

    def _hazards_anywhere(self, time: Array) -> tuple[Array, Array]:
        edge = (time <= 0) | (time == jnp.inf)
        # Entry at time 0 is routine; masking the input too keeps its gradient finite.
        log_time = jnp.where(edge, self.log_scale, jnp.log(jnp.where(edge, 1, time)))
        log_hazard, total = self.hazards(time, log_time, 0.0)
        rising = (self.power > 1) == (time > 0)
        limit = jnp.where(self.power == 1, log_hazard, jnp.where(rising, jnp.inf, -jnp.inf))
        log_hazard = jnp.where(edge, jnp.where(time < 0, -jnp.inf, limit), log_hazard)
        total = jnp.where(edge, jnp.where(time > 0, jnp.inf, 0), total)
        return self._if_valid(log_hazard), self._if_valid(total)

    def _if_valid(self, value: Array) -> Array:
        return jnp.where((self.power > 0) & ~jnp.isnan(self.log_scale), value, jnp.nan)

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self._hazards_anywhere(time)[0]

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        return self._hazards_anywhere(time)[1]

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        edge = (total == 0) | (total == jnp.inf)
        time = jnp.exp(self.log_scale + jnp.log(jnp.where(edge, 1, total)) / self.power)
        return self._if_valid(jnp.where(edge, total, time))

    @verb
    def log_mean(self) -> Array:
        return self._if_valid(self.log_scale + gammaln(1 + 1 / self.power))

    @verb
    def mean(self) -> Array:
        return jnp.exp(self.log_mean())

    @verb
    def rmst(self, tau: Any) -> Array:
        total = self.cumulative_hazard(tau)
        order = jnp.asarray(1 / self.power, total.dtype)
        # Beyond this, less than a rounding error of the mean is left.
        digits = -math.log(jnp.finfo(total.dtype).eps)
        late = total > order + digits + jnp.sqrt(2 * digits * order)
        area = scaled_lower_gamma(order, jnp.where(late, 0, total))
        return jnp.where(late, self.mean(), area * jnp.where(late, 0, jnp.maximum(tau, 0)))
