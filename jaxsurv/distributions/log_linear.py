"""What the families with log T = location + spread * W share."""

from abc import abstractmethod
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import verb
from jaxsurv.distributions.family import Family
from jaxsurv.numerics.tails import Tails


class LogLinear(Family):
    """A family that is given by the tails of W."""

    @property
    @abstractmethod
    def _location(self) -> Any: ...

    @property
    @abstractmethod
    def _spread(self) -> Any: ...

    @abstractmethod
    def _tails(self, w: Array) -> Tails: ...

    @property
    def _valid(self) -> Any:
        return (self._spread > 0) & ~jnp.isnan(self._location)

    def _standardised(self, log_time: Array) -> Array:
        return (log_time - self._location) * (1 / self._spread)

    def _at(self, log_time: Array) -> Tails:
        """The same for T."""
        tails = self._tails(self._standardised(log_time))
        return tails._replace(log_hazard=tails.log_hazard - jnp.log(self._spread) - log_time)

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        log_hazard, log_survival, _ = self._at(log_time)
        return log_hazard + log_ratio, -log_survival * jnp.exp(log_ratio)

    def _logs(self, time: Array, log_time: Array) -> tuple[Array, Array]:
        tails = self._at(log_time)
        return tails.log_hazard, tails.log_total

    def _log_time_near(self, total: Array) -> Array:
        return self._location + jnp.zeros_like(total)

    @verb
    def mean(self) -> Array:
        log_mean = self.log_mean()
        endless = log_mean == jnp.inf
        return jnp.where(endless, jnp.inf, jnp.exp(jnp.where(endless, 0, log_mean)))

    def _area(self, tau: Array, biased: "LogLinear") -> Array:
        """`rmst`, from the member whose density is proportional to t f(t)."""
        alive = jnp.where(jnp.isinf(tau), 0, jnp.maximum(tau, 0)) * self.survival(tau)
        return jnp.exp(self.log_mean() + biased.log_risk(tau)) + alive
