"""The one likelihood for exact, censored and truncated rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.numerics.special import log1mexp
from jaxsurv.outcome import Surv


class Bound(NamedTuple):
    """A time and its logarithm, replaced by a harmless value where `used` is False."""

    time: Array
    log_time: Array
    used: Array

    @classmethod
    def of(cls, time: Array, used: Array) -> "Bound":
        # No hazard overflows this early, in any unit, so masked rows keep finite gradients.
        time = jnp.where(used, time, jnp.finfo(time.dtype).tiny ** 0.5)
        return cls(time, jnp.log(time), used)


class Bounds(NamedTuple):
    """The part of the likelihood that needs no parameters, which a sampler computes once."""

    exact: Array
    lower: Bound
    upper: Bound | None
    entry: Bound | None

    @classmethod
    def of(cls, y: Surv) -> "Bounds":
        exact = y.lower == y.upper
        return cls(
            exact,
            Bound.of(y.lower, y.lower != 0),
            Bound.of(y.upper, y.event & ~exact) if y.has_intervals else None,
            None if y.entry is None else Bound.of(y.entry, y.entry != 0),
        )


def log_likelihood(law: Any, bounds: Bounds, events_at_zero: bool) -> Array:
    """log f(t) for an event, or log(S(lower) - S(upper)), less log S(entry)."""

    def hazards(bound: Bound) -> tuple[Array, Array]:
        log_hazard, total = law.hazards(bound.time, bound.log_time, 0.0)
        return log_hazard, jnp.where(bound.used, total, 0)

    log_hazard, total = hazards(bounds.lower)
    if not events_at_zero:
        log_hazard = jnp.where(bounds.lower.used, log_hazard, jnp.nan)
    result = jnp.where(bounds.exact, log_hazard, 0) - total
    if bounds.upper is not None:
        within = jnp.where(bounds.upper.used, hazards(bounds.upper)[1] - total, 1)
        result += jnp.where(bounds.upper.used, log1mexp(within), 0)
    if bounds.entry is not None:
        result += hazards(bounds.entry)[1]
    return result
