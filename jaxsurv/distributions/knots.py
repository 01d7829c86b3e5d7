"""What the families with knots share: placing them, and sums over their basis functions."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.numerics.precision import as_array, matmul
from jaxsurv.numerics.segments import library, rows_at
from jaxsurv.numerics.sorting import order_within
from jaxsurv.outcome import Surv

MAX_KNOTS = 50


def as_tuple(values: Any) -> tuple[Any, ...]:
    """The entries of a list, or of an array's last axis, so that each broadcasts by itself."""
    if isinstance(values, tuple):
        return values
    if isinstance(values, list):
        return tuple(a if isinstance(a, float) else as_array(a) * 1.0 for a in values)
    values = as_array(values) * 1.0
    return tuple(values[..., j] for j in range(values.shape[-1]))


def in_front(values: Sequence[Any], like: Array) -> Array:
    """Stacked along a new first axis, before axes that broadcast with `like`."""
    stacked = jnp.stack(jnp.broadcast_arrays(*(jnp.asarray(a, like.dtype) for a in values)))
    missing = max(0, like.ndim + 1 - stacked.ndim)
    return stacked.reshape(len(values), *[1] * missing, *stacked.shape[1:])


def combine(coefficients: Sequence[Any], basis: Array) -> Array:
    """The sum of each coefficient times its basis function, which runs along the first axis."""
    shared = [np.size(each) == 1 for each in coefficients]
    total: Any = sum(c * basis[j] for j, c in enumerate(coefficients) if not shared[j])
    if any(shared):  # As one product, their derivatives are products too.
        vector = [jnp.reshape(c, ()) if one else 0 for c, one in zip(coefficients, shared)]  # noqa: B905
        product = matmul(jnp.array(vector, basis.dtype), basis.reshape(len(basis), -1))
        total += product.reshape(basis.shape[1:])
    return jnp.broadcast_to(total, np.broadcast_shapes(total.shape, *map(np.shape, coefficients)))


def checked_knots(knots: Any, name: str) -> int | tuple[float, ...]:
    """A count, or increasing times."""
    given = np.asarray(knots)
    if given.ndim == 0 and given.dtype.kind in "iu" and 0 <= given <= MAX_KNOTS:
        return int(given)
    numbers = given.ndim == 1 and given.dtype.kind in "iuf" and len(given) <= MAX_KNOTS
    if not (numbers and np.all(np.diff([0, *given, np.inf]) > 0)):
        raise ValueError(
            f"`{name}` is a count up to {MAX_KNOTS}, or a list of increasing positive times; got "
            f"{knots!r:.60}."
        )
    return tuple(map(float, given))


def event_quantiles(y: Surv, weights: Any, count: int, logarithmic: bool) -> Any:
    """The first event time, `count` evenly spaced quantiles of them, and the last.

    Whole weights count as repeated rows, and an interval as its middle. On the host, ties that
    would make two of them equal are counted once.
    """
    xp, time = library(y, weights), y.time
    weights = xp.where(y.event, weights, 0)
    if xp is np:
        time, weights = (a[weights > 0] for a in (time, weights))
        if not len(time):
            return np.arange(1, count + 3, dtype=y.lower.dtype)
    order = order_within(time)
    time, weights = rows_at(time, order), rows_at(weights, order)
    found = _quantiles(time, weights, count, logarithmic)
    if xp is np and not np.all(np.diff(found) > 1e-6 * found[1:]):
        distinct = np.unique(time)
        if len(distinct) <= count + logarithmic:
            raise ValueError(
                f"The events are at {len(distinct)} distinct times, which is too few for {count} "
                f"{'knots' if logarithmic else 'cuts'}. Ask for fewer."
            )
        found = _quantiles(distinct, np.ones_like(distinct), count, logarithmic)
    return found


def _quantiles(time: Any, weights: Any, count: int, logarithmic: bool) -> Any:
    xp = library(time, weights)
    scale = xp.where((weights == weights.round()).all(), 1, (weights > 0).sum() / weights.sum())
    running = xp.cumsum(weights * scale.astype(weights.dtype))
    place = np.linspace(0, 1, count + 2, dtype=time.dtype) * (running[-1].round() - 1)
    low, high = (
        rows_at(time, xp.searchsorted(running, a + 0.5)) for a in (xp.floor(place), xp.ceil(place))
    )
    inner = low * (high / low) ** (place % 1) if logarithmic else low + (high - low) * (place % 1)
    first, last = xp.where(weights > 0, time, np.inf).min(), xp.where(weights > 0, time, 0).max()
    return xp.concatenate([first[None], inner[1:-1], last[None]])
