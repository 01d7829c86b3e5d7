"""Royston and Parmar's splines."""

from dataclasses import field, replace
from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import family
from jaxsurv.distributions.family import FAR, Family
from jaxsurv.distributions.knots import as_tuple, checked_knots, combine, event_quantiles, in_front
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.numerics import tails
from jaxsurv.numerics.precision import is_traced
from jaxsurv.numerics.segments import library


@family
class RoystonParmar(Family):
    """log H(t), or the log odds of an event by t, is a natural cubic spline of log time.

    The spline is gamma_0 + gamma_1 log t + the sum of gamma_(j+1) v_j(log t), with the basis of
    Royston and Parmar (2002) and of flexsurv. Where it falls, the hazard and S are NaN.

    Args:
        gamma: One coefficient for each knot, as a list or along an array's last axis.
        knots: Increasing times, not their logarithms, from one boundary knot to the other.
        scale: `"hazard"` or `"odds"`. With two knots these are a Weibull and a log-logistic.
    """

    gamma: Any
    knots: Any
    scale: Literal["hazard", "odds"] = field(default="hazard", metadata={"static": True})

    unbounded: ClassVar = ("gamma",)

    def __post_init__(self) -> None:
        for name in ("gamma", "knots"):
            object.__setattr__(self, name, as_tuple(getattr(self, name)))
        if not 2 <= len(self.knots) == len(self.gamma):
            raise ValueError("A spline needs two or more knots, and one `gamma` for each.")
        _check_scale(self.scale)

    @classmethod
    def recipe(cls, knots: Any = 2, scale: Any = "hazard", boundary: Any = None) -> Recipe:
        _check_scale(scale)
        knots = checked_knots(knots, "knots")
        count = knots if isinstance(knots, int) else len(knots)
        if boundary is not None and np.shape(checked_knots(boundary, "boundary")) != (2,):
            raise ValueError(f"`boundary` is the first and the last knot, got {boundary!r}.")

        def place(y: Any, weights: Any) -> Any:
            found = event_quantiles(y, weights, count * isinstance(knots, int), logarithmic=True)
            ends = found if boundary is None else np.array(boundary, found.dtype)
            inner = found[1:-1] if isinstance(knots, int) else np.array(knots, found.dtype)
            placed = library(found).concatenate([ends[:1], inner, ends[-1:]])
            if not is_traced(placed) and not np.all(np.diff(placed) > 0):
                raise ValueError(
                    f"The knots {np.round(inner, 6)} must be times between the boundary knots "
                    f"{ends[0]:g} and {ends[-1]:g}, which by default are the first and last event."
                )
            return placed

        def bend(j: int) -> Parameter:
            """Its unit changes the slope by about 1 between the neighbouring knots."""

            def unit(knots: Array) -> Array:
                return 4 / jnp.log(knots[j] / knots[j - 2]) ** 2

            return Parameter(name(j), log=False, start=0.0, unit=unit)

        def name(j: int) -> str:
            return f"gamma{j:0{len(str(count + 1))}}"

        own = "ph" if scale == "hazard" else "po"
        return Recipe(
            lambda *given: cls((0.0, *given[:-1]), given[-1], scale),
            (Parameter(name(1), log=False), *map(bend, range(2, count + 2))),
            forms=tuple(dict.fromkeys([own, "aft", "ph"])),
            level=Parameter(name(0), log=False, start=0.0),
            intercepts=(own,),
            anchor=lambda law, log_time: law._spline(log_time)[0],
            knots=("knots", place),
            advice="Each stretch between knots needs events, so try fewer `knots`.",
        )

    @property
    def breaks(self) -> tuple[Any, ...]:
        return self.knots

    def _spline(self, log_time: Array) -> tuple[Array, Array]:
        """Its value and its slope."""
        value, slope = self.gamma[0] + self.gamma[1] * log_time, self.gamma[1]
        if len(self.knots) == 2:
            return value, slope + jnp.zeros_like(value)
        knots = jnp.log(in_front(self.knots, log_time))
        low, inner, high, u = knots[:1], knots[1:-1], knots[-1:], log_time[None]
        within = jnp.where(u > high, high, u)  # Past the boundary the cubes would cancel.
        own, first = (jnp.where(within > k, within - k, 0) for k in (inner, low))
        share = (high - inner) / (high - low)
        slopes = 3 * (own**2 - share * first**2)
        values = own**3 - share * first**3 + slopes * (u - within)
        return value + combine(self.gamma[2:], values), slope + combine(self.gamma[2:], slopes)

    @property
    def rises(self) -> Array:
        """Whether the spline rises at all times, so that this is a distribution."""
        like = jnp.zeros((1,) * len(self.batch_shape), jnp.result_type(*self.knots))
        knots = jnp.log(in_front(self.knots, like))
        points = jnp.stack([knots[:-1], (knots[:-1] + knots[1:]) / 2, knots[1:]])
        left, middle, right = self._spline(points)[1]
        # Between two knots the slope is a parabola, whose lowest point may be inside.
        bend, tilt = (left + right) / 2 - middle, (right - left) / 2
        lowest = jnp.where(2 * bend > jnp.abs(tilt), middle - tilt**2 / (4 * bend), left)
        return jnp.all((lowest > 0) & (right > 0), axis=0)

    @property
    def _valid(self) -> Any:
        knots = in_front((0, *self.knots), jnp.asarray(self.knots[0]))
        return jnp.all(knots[1:] > knots[:-1], axis=0) & ~jnp.isnan(sum(self.gamma))

    def _impossible(self, time: Array, log_time: Array) -> Array:
        return self._spline(log_time)[1] < 0

    def _log_slope(self, log_time: Array) -> tuple[Array, Array]:
        """The spline, and the logarithm of its derivative by time."""
        value, slope = self._spline(log_time)
        rising = slope > 0  # A censored row needs no hazard, and must keep a finite gradient.
        return value, jnp.where(rising, jnp.log(jnp.where(rising, slope, 1)), jnp.nan) - log_time

    def hazards(self, time: Array, log_time: Array, log_ratio: Any) -> tuple[Array, Array]:
        if self.scale == "hazard":
            return super().hazards(time, log_time, log_ratio)
        value, log_slope = self._log_slope(log_time)
        log_hazard, log_survival, _ = tails.logistic(value)
        return log_hazard + log_slope + log_ratio, -log_survival * jnp.exp(log_ratio)

    def _logs(self, time: Array, log_time: Array) -> tuple[Array, Array]:
        value, log_slope = self._log_slope(log_time)
        if self.scale == "hazard":
            return value + log_slope, value
        odds = tails.logistic(value)
        return odds.log_hazard + log_slope, odds.log_total

    def _end(self, late: Array) -> tuple[Any, Any]:
        log_time = jnp.where(late, jnp.log(self.knots[-1]), jnp.log(self.knots[0]) - FAR)
        slope = self._spline(log_time)[1]
        growth = jnp.where(late, slope - 1 if self.scale == "hazard" else -1, 1 - slope)
        return log_time, growth

    def shifted(self, change: Any) -> Self:
        """The member whose spline is higher by `change`."""
        return replace(self, gamma=(self.gamma[0] + change, *self.gamma[1:]))

    def _rescaled(self, log_factor: Array) -> Self:
        knots = tuple(knot * jnp.exp(log_factor) for knot in self.knots)
        return replace(self.shifted(-self.gamma[1] * log_factor), knots=knots)

    def _multiplied(self, log_factor: Array) -> Self | None:
        return self.shifted(log_factor) if self.scale == "hazard" else None

    def _log_time_near(self, total: Array) -> Array:
        return jnp.log(self.knots[len(self.knots) // 2]) + jnp.zeros_like(total)


def _check_scale(scale: Any) -> None:
    if scale not in ("hazard", "odds"):
        raise ValueError(f"`scale` must be 'hazard' or 'odds', got {scale!r}.")
