"""What the built-in families share: the ends of the time axis, and invalid parameters."""

import math
from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, verb

#: So many e-folds from its bulk, a hazard with a finite limit has reached it.
FAR = 45.0


class Family(Distribution):
    """A family that gives its formulas for 0 < t < inf, and says how it behaves at both ends."""

    @abstractmethod
    def _logs(self, time: Array, log_time: Array) -> tuple[Array, Array]:
        """log h(t) and log H(t), unchecked."""

    @abstractmethod
    def _end(self, late: Array) -> tuple[Any, Any]:
        """A log time that stands in for infinity where `late`, or else for 0; and a number.

        That is positive if the hazard is infinite at this end, negative if it is 0, and 0 if it is
        as at the stand-in.
        """

    @property
    @abstractmethod
    def _valid(self) -> Any:
        """Whether the parameters are in their range."""

    @property
    def _levels_off(self) -> Any:
        """Whether some never have the event."""
        return False

    def _impossible(self, time: Array, log_time: Array) -> Any:
        """Where the formula for H is not that of a distribution."""
        return False

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        log_hazard, log_total = self._logs(time, log_time)
        return log_hazard + log_ratio, jnp.exp(log_total + log_ratio)

    def _anywhere(self, time: Array) -> tuple[Array, Array]:
        early, late = time <= 0, time == jnp.inf
        edge, (stand_in, growth) = early | late, jax.lax.stop_gradient(self)._end(late)
        # Entry at time 0 is routine; masking the input too keeps its gradient finite.
        log_time = jnp.where(edge, stand_in, jnp.log(jnp.where(edge, 1, time)))
        inner = jnp.where(edge, jnp.exp(stand_in), time)
        log_hazard, log_total = self._logs(inner, log_time)
        log_total = jnp.where(self._impossible(inner, log_time), jnp.nan, log_total)
        limit = jnp.where(growth == 0, log_hazard, jnp.where(growth > 0, jnp.inf, -jnp.inf))
        log_hazard = jnp.where(edge, jnp.where(time < 0, -jnp.inf, limit), log_hazard)
        log_total = jnp.where(late & ~jnp.asarray(self._levels_off), jnp.inf, log_total)
        return self._if_valid(log_hazard), self._if_valid(jnp.where(early, -jnp.inf, log_total))

    def _if_valid(self, value: Array) -> Array:
        return jnp.where(self._valid, value, jnp.nan)

    def _log_total_at(self, log_time: Array) -> Array:
        return self._if_valid(self._logs(jnp.exp(log_time), log_time)[1])

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self._anywhere(time)[0]

    @verb
    def log_cumulative_hazard(self, time: Any) -> Array:
        return self._anywhere(time)[1]

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        log_total = self._anywhere(time)[1]
        # An infinite H would give S = 0 a gradient of NaN.
        over = log_total > math.log(jnp.finfo(log_total.dtype).max) - 0.01
        return jnp.where(over, jnp.inf, jnp.exp(jnp.where(over, 0, log_total)))

    def _from_log_time(self, total: Array, log_time: Any) -> Array:
        """`inverse_cumulative_hazard`, from a function that gives its log for 0 < H < inf."""
        edge = (total == 0) | (total == jnp.inf)
        return self._if_valid(jnp.where(edge, total, jnp.exp(log_time(jnp.where(edge, 1, total)))))
