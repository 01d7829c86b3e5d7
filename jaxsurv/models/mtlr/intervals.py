"""Placing the cuts, and what the outcomes alone say about their intervals."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.messages import listing
from jaxsurv.models.mtlr.likelihood import Ranges, from_hazards
from jaxsurv.numerics.segments import group_sums, library
from jaxsurv.outcome import Surv

MAX_CUTS, _MOST_BY_DEFAULT = 1000, 50
#: The log-probability of an interval in which nothing can have happened.
EMPTY = -36.0


def default_count(rows: int) -> int:
    """The square root of the number of rows, up to 50."""
    return min(_MOST_BY_DEFAULT, math.isqrt(rows))


def quantile_cuts(y: Surv, weights: Any, count: int | None) -> Any:
    """Cuts at quantiles of the times. On the host, those that the data cannot use are merged."""
    xp, time = library(y, weights), y.time
    if xp is np:
        used = np.broadcast_to(weights, time.shape) > 0
        time, y = (time, y) if used.all() else (time[used], y[used])
    else:
        time = jnp.where(weights > 0, time, jnp.nan)
    levels = np.linspace(0, 1, (count or default_count(len(time))) + 2, dtype=time.dtype)[1:-1]
    if xp is not np:
        return jnp.nanquantile(time, levels)
    cuts = np.unique(np.quantile(time, levels))
    cuts = cuts[cuts > 0] if cuts.max() > 0 else time.max(keepdims=True)
    found = Support.of(Ranges.of(cuts, y), np.ones(len(y)), len(cuts))
    # An empty interval joins the one after it, and at the end the one before it.
    kept = found.live[:-1] & ~found.blurred & (np.cumsum(found.live[::-1])[-2::-1] > 0)
    return cuts[kept] if kept.any() else cuts[:1]


class Support(NamedTuple):
    """Turnbull's intervals: no others get any probability at the maximum of the likelihood."""

    live: Any
    #: Whether each cut is one that no outcome tells the two sides of.
    blurred: Any

    @classmethod
    def of(cls, ranges: Ranges, weights: Any, cuts: int) -> "Support":
        xp = library(ranges, weights)

        def any_at(index: Any) -> Any:
            return group_sums(weights, index, cuts + 1) > 0

        opens, closes, k = any_at(ranges.low), any_at(ranges.high), xp.arange(cuts + 1)
        if ranges.entry is not None:
            closes |= xp.append(any_at(ranges.entry)[1:], False)

        def latest(flags: Any) -> Any:
            marks = xp.where(flags, k, -1)
            return np.maximum.accumulate(marks) if xp is np else jax.lax.cummax(marks)

        def unbroken(first: Any, other: Any) -> Any:
            return latest(first) > xp.append(-1, latest(other)[:-1])

        live = unbroken(opens, closes) & unbroken(closes[::-1], opens[::-1])[::-1]
        # Rows censored in the last interval that anyone reached would be taken to die in it.
        furthest = latest(opens)[-1]
        open_ended = xp.any((ranges.low == furthest) & (ranges.high == cuts) & (weights > 0))
        unreached = open_ended & (k[1:] > furthest)
        return cls(live, unreached | live[:-1] & live[1:] & ~closes[:-1] & ~opens[1:])


def refuse_blurred_cuts(cuts: np.ndarray, blurred: np.ndarray) -> None:
    """Refuse cuts at which the data cannot determine the curve."""
    if blurred.any():
        raise ValueError(
            f"No outcome tells the intervals on the two sides of the cuts {listing(cuts[blurred])} "
            "apart, as when nobody was followed that far. Leave those cuts out."
        )


def baseline(ranges: Ranges, weights: Array, live: Array) -> Array:
    """Log-probabilities without covariates: a life table, with uncertain events spread evenly."""
    size, small = len(live), 1e-3 * weights.max()
    shares, before = live.astype(weights.dtype), jnp.pad(jnp.cumsum(live), (1, 0))
    ended = jnp.where(ranges.high < size - 1, weights, 0)
    each = ended / jnp.maximum(before[ranges.high + 1] - before[ranges.low], 1).astype(ended.dtype)
    rises = group_sums(each, ranges.low, size) - group_sums(each, ranges.high + 1, size)
    deaths = jnp.maximum(jnp.cumsum(rises), 0) * shares
    leaving = deaths + group_sums(weights - ended, ranges.low, size)
    if ranges.entry is not None:
        leaving -= group_sums(weights, ranges.entry, size)
    survivors = jnp.maximum(jax.lax.cumsum(leaving, reverse=True)[1:], 0)
    log_odds = jnp.log((deaths[:-1] + small * shares[:-1]) / (survivors + small) + math.exp(EMPTY))
    return jnp.where(live, from_hazards(log_odds), EMPTY)
