"""What the Weibull and exponential families share."""

import math
from abc import abstractmethod
from typing import Any, Self

import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array

from jaxsurv.distributions.base import verb
from jaxsurv.distributions.family import Family
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.numerics.special import scaled_lower_gamma


class PowerLaw(Family):
    """A family with H(t) = (t / scale) ** power, which both kinds of effect keep closed."""

    @classmethod
    def _recipe(cls, build: Any, *parameters: Parameter) -> Recipe:
        return Recipe(
            build,
            parameters,
            intercepts=("aft", "ph", "mean"),
            anchor=lambda law, log_time: law.power * log_time,
        )

    @property
    @abstractmethod
    def power(self) -> Any:
        """The exponent of time in H(t)."""

    @property
    @abstractmethod
    def log_scale(self) -> Array:
        """The logarithm of the time at which H(t) = 1."""

    @abstractmethod
    def _rescaled(self, log_factor: Array) -> Self: ...

    def _multiplied(self, log_factor: Array) -> Self:
        return self._rescaled(-log_factor / self.power)

    @property
    def _valid(self) -> Any:
        return (self.power > 0) & ~jnp.isnan(self.log_scale)

    def _logs(self, time: Array, log_time: Array) -> tuple[Array, Array]:
        log_total = self.power * (log_time - self.log_scale)
        return jnp.log(self.power) + log_total - log_time, log_total

    def _end(self, late: Array) -> tuple[Any, Any]:
        return self.log_scale, jnp.where(late, self.power - 1, 1 - self.power)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        return self._from_log_time(total, lambda h: self.log_scale + jnp.log(h) / self.power)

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
