"""The distribution of a population whose members differ."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, family, pick, verb


@family
class Mixture(Distribution):
    """The population-averaged curve S(t) = sum of w_i S_i(t).

    Its hazard is sum(w_i h_i S_i) / sum(w_i S_i), and its median solves S(t) = 0.5.

    Args:
        members: A distribution whose parameters have the members along their last axis.
        weights: One per member, along the last axis. They are scaled to sum to one.

    Example:
        >>> js.Mixture(model.distribution(params, x)).survival(times)
    """

    members: Distribution
    weights: Any = 1.0

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.members.batch_shape, np.shape(self.weights))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._shape[:-1]

    def _indexed(self, shape: tuple[int, ...], index: Any) -> "Mixture":
        shape, index = (*shape, self._shape[-1]), (*np.index_exp[index], slice(None))
        return Mixture(self.members._indexed(shape, index), pick(self.weights, shape, index))

    def with_axis(self) -> "Mixture":
        return self[..., None]

    @property
    def breaks(self) -> tuple[Any, ...] | None:
        return () if self.members.breaks == () else None

    def per_member(self, values: Array) -> Array:
        """`values`, with room for the members' axis."""
        return values[..., None]

    def average(self, values: Array) -> Array:
        """The weighted mean of one value per member."""
        weights = jnp.broadcast_to(self.weights, (*self.weights.shape[:-1], self._shape[-1]))
        return jnp.sum(weights * jnp.where(weights == 0, 0, values), -1) / weights.sum(-1)

    def _survivors(self, time: Array) -> tuple[Array, Array]:
        """The lowest member's H, and each member's survival relative to it: no underflow."""
        totals = self.members.cumulative_hazard(self.per_member(time))
        totals = jnp.where(self.weights == 0, jnp.inf, totals)
        lowest = jax.lax.stop_gradient(totals.min(-1, keepdims=True))
        return lowest[..., 0], jnp.exp(jnp.where(lowest == jnp.inf, 0, lowest - totals))

    @verb
    def log_hazard(self, time: Any) -> Array:
        return jnp.log(self.hazard(time))

    @verb
    def hazard(self, time: Any) -> Array:
        alive = self._survivors(time)[1]
        hazards = jnp.where(alive == 0, 0, self.members.hazard(self.per_member(time)))
        return self.average(hazards * alive) / self.average(alive)

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        risk = self.risk(time)
        lowest, alive = self._survivors(time)
        early = -jnp.log1p(-jnp.where(risk < 0.5, risk, 0))
        return jnp.where(risk < 0.5, early, lowest - jnp.log(self.average(alive)))

    @verb
    def survival(self, time: Any) -> Array:
        return self.average(self.members.survival(self.per_member(time)))

    @verb
    def risk(self, time: Any) -> Array:
        return self.average(self.members.risk(self.per_member(time)))

    @verb
    def mean(self) -> Array:
        return self.average(self.members.mean())

    @verb
    def rmst(self, tau: Any) -> Array:
        return self.average(self.members.rmst(self.per_member(tau)))

    def _log_time_near(self, total: Array) -> Array:
        near = self.average(jnp.log(self.members.inverse_cumulative_hazard(self.per_member(total))))
        return jnp.where(jnp.isfinite(near), near, 0)
