"""The laws of mortality of Gompertz and of Makeham."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.distributions.base import family, verb
from jaxsurv.distributions.family import FAR, Family
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.numerics.exprel import exprel
from jaxsurv.numerics.precision import keeps_float64
from jaxsurv.numerics.special import safe_log
from jaxsurv.outcome import Surv


def _anchor(slope: Any, log_time: Array) -> Array:
    return slope * jnp.exp(log_time) + log_time


class _Mortality(Family):
    """A hazard with a part that changes exponentially with time."""

    has_events_at_zero: ClassVar[bool] = True

    @property
    @abstractmethod
    def _slope(self) -> Any: ...

    @abstractmethod
    def _parts(self, time: Array, rise: Array, mean: Array) -> tuple[Array, Array]:
        """log h(t), and H(t) / (t exp(`rise`)), where that of exp(slope t) is `mean`."""

    def _factored(self, time: Array) -> tuple[Array, Array, Array]:
        """With the growth taken out, nothing overflows before H does."""
        z = self._slope * time
        rise = jnp.where(z > 0, z, 0)
        return rise, *self._parts(time, rise, exprel(jnp.where(z > 0, -z, z)))

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        rise, log_hazard, mean = self._factored(time)
        return log_hazard + log_ratio, time * mean * jnp.exp(rise + log_ratio)

    def _logs(self, time: Array, log_time: Array) -> tuple[Array, Array]:
        rise, log_hazard, mean = self._factored(time)
        return log_hazard, log_time + rise + safe_log(jnp.maximum(mean, 0))

    def _end(self, late: Array) -> tuple[Any, Any]:
        falls, tiny = self._slope < 0, jnp.finfo(jnp.result_type(self._slope)).tiny
        far = jnp.where(falls, -FAR / self._slope, 1 / (1 + self._slope))
        growth = jnp.where(falls & ~self._levels_off, 0, self._slope)
        return jnp.log(jnp.where(late, far, tiny**0.5)), jnp.where(late, growth, 0)


@family
class Gompertz(_Mortality):
    """Lifetimes with h(t) = rate exp(shape t), as in flexsurv's `dgompertz`.

    If `shape` is negative, a share exp(rate / shape) never has the event.
    """

    shape: Any
    rate: Any

    unbounded: ClassVar = ("shape",)

    @classmethod
    def recipe(cls) -> Recipe:
        return Recipe(
            lambda shape: cls(shape, 1.0),
            (Parameter("shape", log=False, start=0.0, time=-1),),
            forms=("ph", "aft"),
            level=Parameter("rate", time=-1, hazard=1),
            intercepts=("ph",),
            closed=("aft",),
            anchor=lambda law, log_time: _anchor(law.shape, log_time),
        )

    @property
    def _slope(self) -> Any:
        return self.shape

    @property
    def _valid(self) -> Any:
        return (self.rate > 0) & ~jnp.isnan(self.shape)

    @property
    def _levels_off(self) -> Any:
        return self.shape < 0

    def _parts(self, time: Array, rise: Array, mean: Array) -> tuple[Array, Array]:
        return jnp.log(self.rate) + self.shape * time, self.rate * mean

    def _rescaled(self, log_factor: Array) -> Self:
        return jax.tree.map(lambda a: a * jnp.exp(-log_factor), self)

    def _multiplied(self, log_factor: Array) -> Self:
        return type(self)(self.shape, self.rate * jnp.exp(log_factor))

    @verb
    def remaining(self, time: Any) -> Self:
        return self._multiplied(self.shape * time)

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        endless = total == jnp.inf
        plain = jnp.where(endless, 0, total) / self.rate
        never = endless | (self.shape * plain <= -1)
        time = plain / exprel(jnp.log1p(jnp.where(never, 0, self.shape * plain)))
        return self._if_valid(jnp.where(total < 0, jnp.nan, jnp.where(never, jnp.inf, time)))


@family
class GompertzMakeham(_Mortality):
    """Lifetimes with h(t) = alpha exp(beta t) + makeham.

    If `makeham` is below -`alpha`, this is a distribution only `given` survival to an age at which
    the hazard is positive. Without that, whatever would be a negative hazard or a probability
    outside 0 to 1 is NaN, and so are the means.
    """

    alpha: Any
    beta: Any
    makeham: Any

    @classmethod
    def recipe(cls) -> Recipe:
        return Recipe(
            lambda *logs: cls(*map(jnp.exp, logs)),
            (
                Parameter("alpha", start=0.75, time=-1, hazard=1),
                Parameter("beta", start=0.5, time=-1),
                Parameter("makeham", start=0.25, time=-1, hazard=1, vanishes=True),
            ),
            forms=("ph", "aft"),
            level=None,
            intercepts=(),
            closed=("ph", "aft"),
            anchor=lambda law, log_time: _anchor(law.beta, log_time),
            advice="Makeham's law needs a hazard that rises with time. If not, try js.Gompertz.",
        )

    @property
    def _slope(self) -> Any:
        return self.beta

    @property
    def _valid(self) -> Any:
        lasting = self.makeham >= jnp.where(self.beta == 0, -self.alpha, 0)
        return (self.alpha > 0) & ((self.beta > 0) | lasting) & ~jnp.isnan(self.beta + self.makeham)

    @property
    def _levels_off(self) -> Any:
        return (self.beta < 0) & (self.makeham == 0)

    def _parts(self, time: Array, rise: Array, mean: Array) -> tuple[Array, Array]:
        constant = self.makeham * jnp.exp(-rise)
        hazard = self.alpha * jnp.exp(self.beta * time - rise) + constant
        return rise + jnp.log(hazard), self.alpha * mean + constant

    def _impossible(self, time: Array, log_time: Array) -> Array:
        return self._factored(time)[2] < 0

    def _rescaled(self, log_factor: Array) -> Self:
        return jax.tree.map(lambda a: a * jnp.exp(-log_factor), self)

    def _multiplied(self, log_factor: Array) -> Self:
        factor = jnp.exp(log_factor)
        return type(self)(self.alpha * factor, self.beta, self.makeham * factor)

    def _log_time_near(self, total: Array) -> Array:
        alone = Gompertz(self.beta, self.alpha).inverse_cumulative_hazard(total)
        return jnp.log(1 / (1 / alone + jnp.maximum(self.makeham, 0) / total)).clip(max=FAR)

    @verb
    def remaining(self, time: Any) -> Self:
        return type(self)(self.alpha * jnp.exp(self.beta * time), self.beta, self.makeham)

    @verb
    def log_density(self, time: Any) -> Array:
        # The formula's density is positive as soon as its hazard is, while H is still negative.
        early = jnp.isnan(self.cumulative_hazard(time))
        log_hazard, total = self.hazards(jnp.where(early, time, 0), time, 0.0)
        rest = super().log_density(time)
        return jnp.where(early, self._if_valid(log_hazard - total), rest)

    @keeps_float64
    def log_likelihood(self, y: Surv) -> Array:
        first = self.hazard(0.0 if y.entry is None else y.entry)
        return jnp.where(jnp.isnan(first), jnp.nan, super().log_likelihood(y))
