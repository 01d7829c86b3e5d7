"""Sums over the earlier and the later items of a sequence, signed by rank, in O(n log n)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv.numerics.compiling import jit, pad, round_up
from jaxsurv.numerics.precision import precision
from jaxsurv.numerics.segments import library, rows_at, running_sum, starts_of_runs, with_rows
from jaxsurv.numerics.sorting import order_within
from jaxsurv.numerics.threads import cores, in_threads

_BITS, _FEW = 5, 2**13


def ranks(values: Any) -> Any:
    """Numbers from 0 without gaps, which are equal where the values are."""
    xp, order = library(values), order_within(values + 0.0)
    steps = xp.cumsum(starts_of_runs(rows_at(values, order)), dtype="int32") - 1
    return with_rows(xp.empty_like(steps), order, steps)


def _at_once(digit: Any, node: Any, values: Any, reverse: bool) -> Any:
    xp, digits = library(digit, values), np.arange(2**_BITS, dtype="int32")[None]
    signed = xp.sign(digits - digit[:, None]).astype(values.dtype) * values[:, None]
    if xp is not np:
        return jnp.take_along_axis(running_sum(signed, node, reverse), digit[:, None], axis=1)[:, 0]
    sums = np.zeros((len(digit) + 1, 2**_BITS), values.dtype)
    np.cumsum(signed, axis=0, out=sums[1:])
    edge, own = np.searchsorted(node, node, "right" if reverse else "left"), np.arange(len(digit))
    return (sums[own, digit] - sums[edge, digit]) * (-1 if reverse else 1)


def _one_by_one(digit: Any, node: Any, values: Any, reverse: bool) -> Any:
    """XLA makes this one native loop on a CPU."""
    digits = np.arange(2**_BITS, dtype="int32")

    def add(sums: Any, item: Any) -> Any:
        own, fresh, value = item
        change = jnp.where(digits > own, value, jnp.where(digits < own, -value, 0))
        sums = jnp.where(fresh, 0, sums) + change
        return sums, jax.lax.dynamic_index_in_dim(sums, own, keepdims=False)

    items = digit, node != jnp.roll(node, -1 if reverse else 1), values
    return jax.lax.scan(add, jnp.zeros(len(digits), values.dtype), items, reverse=reverse)[1]


@jit("reverse")
def _compiled(digit: Any, node: Any, values: Any, reverse: bool) -> Any:
    return jax.lax.platform_dependent(
        *(digit, node, values),
        cpu=lambda *items: _one_by_one(*items, reverse),  # type: ignore[call-arg]
        default=lambda *items: _at_once(*items, reverse),  # type: ignore[call-arg]
    )


def _by_digit(digit: Any, node: Any, values: Any, reverse: bool) -> Any:
    """Within each run of a node, the sum of sign(own digit - other's) * value over one side."""
    if library(digit, node, values) is not np:
        return _compiled(digit, node, values, reverse)
    if len(digit) <= _FEW:
        return _at_once(digit, node, values, reverse)
    size = round_up(len(digit), 4)
    with precision(values.dtype):
        found = _compiled(pad(digit, size, 0), pad(node, size, 0), pad(values, size, 0), reverse)
    return np.asarray(found)[: len(digit)]


def signed_sums(rank: Any, group: Any, *values: Any) -> list[Any]:
    """For each item, sum(sign(own rank - other's) * value) over others of its group.

    The first of `values` is summed over later items, and the second, if any, over earlier ones.
    Two ranks are compared at the first of their base-32 digits that differs.

    Args:
        rank: From 0, and below the number of items of the whole problem.
        group: Sorted integers from 0, or None.
    """
    xp = library(rank, group, values)
    top = int(rank.max(initial=0)) if xp is np else len(rank) - 1
    shifts = range(0, max(top.bit_length(), 1), _BITS)

    def level(shift: int) -> list[Any]:
        order, items = None, (rank, *values)
        if shift != shifts[-1]:
            order = _stable_order(rank >> shift + _BITS, group)
            items = tuple(rows_at(a, order) for a in items)
        fresh = starts_of_runs(items[0] >> shift + _BITS)
        node = xp.cumsum(fresh if group is None else fresh | starts_of_runs(group), dtype="int32")
        digit = items[0] >> shift & 2**_BITS - 1
        sums = [_by_digit(digit, node, own, not side) for side, own in enumerate(items[1:])]
        return sums if order is None else [with_rows(xp.empty_like(a), order, a) for a in sums]

    many = xp is np and len(rank) > _FEW
    sides = zip(*in_threads(cores() if many else 1, level, shifts), strict=True)
    return [sum(levels[1:], levels[0]) for levels in sides]


def _stable_order(node: Any, group: Any) -> Any:
    if library(node, group) is not np:
        return jnp.lexsort((node,) if group is None else (node, group))
    bits = len(node).bit_length()
    keys = node.astype(np.int64)
    if group is not None:
        keys += group.astype(np.int64) * (int(node.max(initial=0)) + 1)
    if int(keys.max(initial=0)).bit_length() + bits > 62:
        return np.argsort(keys, kind="stable")
    keys <<= bits  # Sorting keys that carry their positions is several times faster.
    keys |= np.arange(len(keys))
    keys.sort()
    return keys & 2**bits - 1
