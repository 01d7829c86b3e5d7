"""The piecewise exponential distribution."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import family, verb
from jaxsurv.distributions.family import Family
from jaxsurv.distributions.knots import as_tuple, checked_knots, combine, event_quantiles, in_front
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.numerics.exprel import exprel
from jaxsurv.numerics.special import safe_log
from jaxsurv.outcome import tolerance


@family
class PiecewiseExponential(Family):
    """Lifetimes whose hazard is constant on each of [0, c_1], (c_1, c_2], ..., (c_m, inf).

    Args:
        rates: The m + 1 hazards, as a list or along an array's last axis.
        cuts: The m increasing times, in the same way.
    """

    rates: Any
    cuts: Any

    has_events_at_zero: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name in ("rates", "cuts"):
            object.__setattr__(self, name, as_tuple(getattr(self, name)))
        if len(self.rates) != len(self.cuts) + 1:
            raise ValueError(f"{len(self.cuts)} cuts need {len(self.cuts) + 1} rates.")

    @classmethod
    def recipe(cls, cuts: Any = 4) -> Recipe:
        cuts = checked_knots(cuts, "cuts")
        count = cuts if isinstance(cuts, int) else len(cuts)

        def place(y: Any, weights: Any) -> Any:
            if isinstance(cuts, int):
                return event_quantiles(y, weights, count, logarithmic=False)[1:-1]
            return np.array(cuts, y.lower.dtype)

        names = (f"rate{j + 1:0{len(str(count + 1))}}" for j in range(count + 1))
        return Recipe(
            lambda *given: cls(tuple(map(jnp.exp, given[:-1])), given[-1]),
            tuple(Parameter(name, time=-1, hazard=1) for name in names),
            # Accelerated time would move the jumps past events, and break the likelihood.
            forms=("ph",),
            level=None,
            intercepts=(),
            closed=("ph",),
            knots=("cuts", place),
            advice="Each piece of time needs events, so try fewer `cuts`.",
        )

    @property
    def breaks(self) -> tuple[Any, ...]:
        return self.cuts

    def _pieces(self, like: Array) -> tuple[Array, Array]:
        """Where each piece starts and ends, along a first axis."""
        edges = in_front((0, *self.cuts, jnp.inf), like)
        return edges[:-1], edges[1:]

    @property
    def _valid(self) -> Any:
        like = jnp.asarray(self.rates[0])
        starts, ends = self._pieces(like)
        return (in_front(self.rates, like) >= 0).all(axis=0) & (ends >= starts).all(axis=0)

    @property
    def _levels_off(self) -> Any:
        return self.rates[-1] == 0

    def _plain(self, time: Array) -> tuple[Array, Array]:
        """h(t) and H(t)."""
        (starts, ends), time = self._pieces(time), time[None]
        early = time * (1 - tolerance(time.dtype))
        inside = ((starts < early) & (early <= ends)).astype(time.dtype)
        exposure = jnp.where(time > ends, ends - starts, jnp.where(time > starts, time - starts, 0))
        return combine(self.rates, inside), combine(self.rates, exposure)

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        hazard, total = self._plain(time)
        return safe_log(hazard) + log_ratio, total * jnp.exp(log_ratio)

    def _logs(self, time: Array, log_time: Array) -> tuple[Array, Array]:
        hazard, total = self._plain(time)
        return safe_log(hazard + 0 * time), safe_log(total + 0 * time)

    def _end(self, late: Array) -> tuple[Any, Any]:
        tiny = jnp.finfo(jnp.result_type(self.rates[0])).tiny ** 0.5
        return jnp.log(jnp.where(late, 2 * (0.5, *self.cuts)[-1] + tiny, tiny)), 0.0

    def _rescaled(self, log_factor: Array) -> Self:
        cuts = tuple(cut * jnp.exp(log_factor) for cut in self.cuts)
        return type(self)(self._multiplied(-log_factor).rates, cuts)

    def _multiplied(self, log_factor: Array) -> Self:
        return type(self)(tuple(rate * jnp.exp(log_factor) for rate in self.rates), self.cuts)

    @verb
    def remaining(self, time: Any) -> Self:
        rates = tuple(rate + 0 * time for rate in self.rates[:1]) + self.rates[1:]
        return type(self)(rates, tuple(jnp.maximum(cut - time, 0) for cut in self.cuts))

    def _table(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """Each piece's start, width and rate, and H at its start."""
        like = jnp.zeros((1,) * max(points.ndim, len(self.batch_shape)), points.dtype)
        (starts, ends), rates = self._pieces(like), in_front(self.rates, like)
        rises = jnp.cumsum((ends - starts)[:-1] * rates[:-1], axis=0)
        before = jnp.pad(rises, [(1, 0)] + [(0, 0)] * like.ndim)
        return starts, ends - starts, rates, before

    @verb
    def inverse_cumulative_hazard(self, total: Any) -> Array:
        _, widths, rates, before = self._table(total)
        left, still = total - before, (rates == 0) | (total == jnp.inf)
        spent = jnp.minimum(jnp.where(still, 0, left) / jnp.where(still, 1, rates), widths)
        time = jnp.where(left > 0, jnp.where(still, widths, spent), 0).sum(axis=0)
        return self._if_valid(jnp.where(total >= 0, time, jnp.nan))

    @verb
    def rmst(self, tau: Any) -> Array:
        starts, widths, rates, before = self._table(tau)
        spent = jnp.clip(tau - starts, 0, widths)
        endless, still = spent == jnp.inf, rates == 0
        spent, whole = jnp.where(endless, 0, spent), 1 / jnp.where(still, 1, rates)
        areas = jnp.exp(-before) * jnp.where(endless, whole, spent * exprel(-rates * spent))
        return self._if_valid(jnp.where(endless & still, jnp.inf, areas).sum(axis=0))
