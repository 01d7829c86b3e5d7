"""The gamma distribution, and Prentice's generalisation of it."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, family, verb
from jaxsurv.distributions.family import FAR
from jaxsurv.distributions.log_linear import LogLinear
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.numerics.exprel import exprel
from jaxsurv.numerics.log_gamma import log_gamma, stirling_error
from jaxsurv.numerics.tails import Tails


class _LogGamma(LogLinear):
    @property
    @abstractmethod
    def _skew(self) -> Any:
        """Prentice's Q."""

    def _tails(self, w: Array) -> Tails:
        return log_gamma(w, jnp.asarray(self._skew, w.dtype))

    def _end(self, late: Array) -> tuple[Any, Any]:
        q, sigma = self._skew, self._spread
        growth = jnp.where(q > 0, jnp.where(late, q - sigma, q * sigma - 1), -1)
        reach = jnp.where(growth == 0, jnp.where(late, FAR, -FAR) * sigma / q, 0)
        return self._location + reach, growth


@family
class Gamma(_LogGamma):
    """Lifetimes with a density proportional to t ** (shape - 1) exp(-rate t), as in R's `dgamma`.

    The hazard tends to `rate`: from below if `shape` is above 1, and from above if it is below.
    """

    shape: Any
    rate: Any

    @classmethod
    def recipe(cls) -> Recipe:
        return Recipe(lambda shape: cls(jnp.exp(shape), 1.0), (Parameter("shape"),), costly=True)

    @property
    def _location(self) -> Any:
        return jnp.log(self.shape / self.rate)

    @property
    def _spread(self) -> Any:
        return self.shape**-0.5

    _skew = _spread

    def _rescaled(self, log_factor: Array) -> Self:
        return type(self)(self.shape, self.rate * jnp.exp(-log_factor))

    @verb
    def log_mean(self) -> Array:
        return self._if_valid(self._location)

    @verb
    def rmst(self, tau: Any) -> Array:
        return self._area(tau, Gamma(self.shape + 1, self.rate))


@family
class GeneralizedGamma(_LogGamma):
    """log T = mu + sigma W, where exp(Q W) / Q ** 2 is gamma with the shape 1 / Q ** 2.

    This is Prentice's (1974) form, as in flexsurv's `dgengamma`. It is a Weibull at Q = 1, a gamma
    at Q = sigma and a log-normal at Q = 0. The mean is infinite unless Q sigma is above -1.
    """

    mu: Any
    sigma: Any
    Q: Any

    unbounded: ClassVar = ("mu", "Q")

    @classmethod
    def recipe(cls) -> Recipe:
        parameters = Parameter("sigma"), Parameter("Q", log=False, start=0.5)
        return Recipe(lambda sigma, q: cls(0.0, jnp.exp(sigma), q), parameters, costly=True)

    @property
    def _location(self) -> Any:
        return self.mu

    @property
    def _spread(self) -> Any:
        return self.sigma

    @property
    def _skew(self) -> Any:
        return self.Q

    def _rescaled(self, log_factor: Array) -> Self:
        return type(self)(self.mu + log_factor, self.sigma, self.Q)

    def _tilt(self) -> tuple[Array, Array]:
        """Whether the mean is finite, and then log(1 + Q sigma)."""
        finite = ~(self.Q * self.sigma <= -1)
        return finite, jnp.log1p(jnp.where(finite, self.Q * self.sigma, 0))

    @verb
    def log_mean(self) -> Array:
        # A ratio of gamma functions, in terms that stay finite as Q goes to 0.
        (finite, tilt), square = self._tilt(), self.Q**2
        first, second = exprel(tilt), exprel(tilt, 2)
        errors = stirling_error(square * jnp.exp(-tilt)) - stirling_error(square)
        log_mean = self.mu + errors + self.sigma**2 * (first - second) / first**2 - tilt / 2
        return self._if_valid(jnp.where(finite, log_mean, jnp.inf))

    @verb
    def rmst(self, tau: Any) -> Array:
        finite, tilt = self._tilt()
        shrink = jnp.exp(-tilt / 2)
        biased = GeneralizedGamma(
            self.mu + self.sigma**2 / exprel(tilt), self.sigma * shrink, self.Q * shrink
        )
        return jax.lax.cond(
            finite.all(), lambda: self._area(tau, biased), lambda: Distribution.rmst(self, tau)
        )
