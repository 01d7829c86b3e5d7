"""Sums within groups and along runs of rows, for NumPy and JAX arrays alike.

Work that is done once on concrete data stays in NumPy, where nothing has to be compiled.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv.numerics.devices import whole
from jaxsurv.numerics.threads import cores, in_parts, in_threads

_WIDEST, _STRIP = 32, 16
_SIDE_BY_SIDE, _LONG = 8, 2**13


def library(*trees: Any) -> Any:
    """`jax.numpy` if any array is JAX's, or else NumPy."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def per_row(values: Any, like: Any) -> Any:
    """A vector, shaped to multiply the rows of `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def by_column(function: Callable[..., Any], *matrices: Any) -> Any:
    """A function of matrices that treats each column apart. In NumPy, a long column stays in the
    cache if it is worked on alone, and each core can take one."""
    first = matrices[0]
    if library(matrices) is not np or first.ndim == 1 or len(first) < _LONG or not first.size:
        return function(*matrices)
    head = function(*(matrix[:, 0] for matrix in matrices))
    result = np.empty((len(head), first.shape[1]), head.dtype, order="F")
    result[:, 0] = head

    def fill(j: int) -> None:
        result[:, j] = function(*(matrix[:, j] for matrix in matrices))

    in_threads(min(cores(), 8), fill, range(1, first.shape[1]))
    return result


def gram(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of the rows' outer products."""
    total, size = np.zeros((x.shape[1],) * 2), max(_LONG // 8, _LONG * 8 // max(x.shape[1], 1))
    signed = weights.min(initial=0) < 0
    for first in range(0, len(x), size):
        rows, own = x[first : first + size], weights[first : first + size, None]
        scaled = rows * (own if signed else np.sqrt(own))
        total += scaled.T @ (rows if signed else scaled)  # With itself, it takes half the time.
    return total


def group_sums(values: Any, group: Any, count: int) -> Any:
    """The total of the rows in each of the groups 0 to `count` - 1."""
    if library(values, group) is jnp:
        return jax.ops.segment_sum(values, group, count)
    if values.ndim == 1:
        return np.bincount(group, values, count)
    sums, group = np.empty((count, values.shape[1]), order="F"), group.astype(np.intp, copy=False)
    for j, column in enumerate(values.T):
        sums[:, j] = np.bincount(group, column, count)
    return sums


def rows_at(values: Any, index: Any) -> Any:
    """`values[index]`, where an index out of range means the nearest row."""
    if library(values, index) is np:
        # One row stands for all, as with weights that were not given.
        if values.size and values.strides[0] == 0:
            return np.broadcast_to(values[0], (*index.shape, *values.shape[1:]))
        if np.ndim(index) == 1 and values.ndim == 2 and not values.flags.c_contiguous:
            return values.T.take(index, axis=1, mode="clip").T
        if np.ndim(index) != 1 or not values.flags.c_contiguous:
            return values.take(index, axis=0, mode="clip")
        rows = np.empty((len(index), *values.shape[1:]), values.dtype)
        in_parts(lambda part: values.take(index[part], 0, rows[part], "clip"), len(index))
        return rows
    return jnp.asarray(values).at[index].get(mode="clip", wrap_negative_indices=False)


def as_slice(rows: np.ndarray) -> Any:
    """An index for these rows, which copies nothing if they are consecutive."""
    consecutive = len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
    return slice(rows[0], rows[-1] + 1) if consecutive else rows


def chosen(mask: Any, values: Any, otherwise: float) -> Any:
    """`where(mask, values, otherwise)` for finite values. NumPy's is slow on an erratic mask."""
    if library(mask, values) is not np:
        return jnp.where(mask, values, otherwise)
    result = values * mask
    if otherwise:
        result += np.array([otherwise, 0], result.dtype).take(mask.view(np.uint8))
    return result


def with_rows(values: Any, index: Any, rows: Any) -> Any:
    """`values` with some rows replaced; NumPy does it in place. JAX skips an index out of range."""
    if library(values, index, rows) is not np:
        return jnp.asarray(values).at[index].set(rows, mode="drop", wrap_negative_indices=False)
    values[index] = rows
    return values


def positions(mask: Any, size: int | None = None) -> Any:
    """Where a mask holds. Under JAX the result is filled to `size` with an index out of range."""
    if library(mask) is np:
        return np.flatnonzero(mask)
    size = len(mask) if size is None else size
    place = jnp.where(mask, running_sum(mask.astype("int32")) - 1, size)
    return with_rows(
        jnp.full(size, len(mask), "int32"), place, jnp.arange(len(mask), dtype="int32")
    )


def group_minima(values: Any, group: Any, count: int) -> Any:
    """The least value in each group, or infinity in an empty one."""
    if library(values, group) is jnp:
        return jax.ops.segment_min(values, group, count)
    if count == 1:
        return values.min(keepdims=True, initial=np.inf)
    minima = np.full(count, np.inf, values.dtype)
    np.minimum.at(minima, group, values)
    return minima


def starts_of_runs(labels: Any) -> Any:
    """Whether each label differs from the one before it."""
    xp = library(labels)
    return xp.concatenate([xp.ones(min(len(labels), 1), bool), labels[1:] != labels[:-1]])


def running_sum(values: Any, labels: Any = None, reverse: bool = False) -> Any:
    """Cumulative sums down the rows, which start afresh wherever `labels` changes."""
    if library(values, labels) is not np:
        fresh = None if labels is None else labels != jnp.roll(labels, -1 if reverse else 1)
        return running_sum_from(jnp.zeros(values.shape[1:], values.dtype), values, fresh, reverse)
    step = -1 if reverse else 1
    if labels is None:
        if values.strides == (0,) and values[0] == 1:  # Weights that were not given.
            first = len(values) if reverse else 1
            return np.arange(first, first + step * len(values), step, dtype=values.dtype)
        sums = np.empty(values.shape, values.dtype)
        return np.cumsum(values[::step], axis=0, out=sums[::step])[::step]
    sums, firsts = np.array(values[::step]), np.flatnonzero(starts_of_runs(labels[::step]))
    lengths = np.diff(firsts, append=len(sums))
    order = np.argsort(-lengths.astype(np.int32))
    firsts, lengths = firsts[order], lengths[order]
    # The longest runs are summed one at a time, and the rest side by side, in the fewest calls.
    long = np.argmin(np.arange(len(firsts) + 1) + _SIDE_BY_SIDE * np.append(lengths, 0))
    if sums.ndim > 1:
        long = np.count_nonzero(lengths > 1)
    for first, length in zip(firsts[:long].tolist(), lengths[:long].tolist(), strict=True):
        run = sums[first : first + length]
        np.add.accumulate(run, out=run)
    firsts, lengths = firsts[long:], lengths[long:]
    for place, count in enumerate(np.searchsorted(-lengths, -np.arange(1, lengths.max(initial=1)))):
        rows = firsts[:count] + place
        sums[rows + 1] += sums[rows]
    return sums[::step]


def running_sum_from(carried: Any, values: Any, fresh: Any, reverse: bool = False) -> Any:
    """In JAX, running sums that continue from `carried`, and restart wherever `fresh` holds."""

    def row_by_row(carried: Any, values: Any, fresh: Any) -> Any:
        """XLA makes this one native loop on a CPU, several times faster than its own `cumsum`."""

        def add(total: Any, row: Any) -> Any:
            total = row[0] + (total if fresh is None else jnp.where(row[1], 0, total))
            return total, total

        # A loop over wider rows would not be made native.
        if values.ndim == 2 and values.shape[1] > _WIDEST:
            rows, width = values.shape
            carried, values = (
                jnp.pad(a, ((0, 0), (0, -width % _STRIP))) for a in (carried[None], values)
            )
            strips = carried.reshape(-1, _STRIP), values.reshape(rows, -1, _STRIP).swapaxes(0, 1)
            sums = jax.lax.map(lambda strip: row_by_row(strip[0], strip[1], fresh), strips)
            return sums.swapaxes(0, 1).reshape(rows, -1)[:, :width]
        unroll = 4 if values.ndim == 1 else 1
        return jax.lax.scan(add, carried, (values, fresh), reverse=reverse, unroll=unroll)[1]

    def in_parallel(carried: Any, values: Any, fresh: Any) -> Any:
        def join(early: Any, late: Any) -> Any:
            return late[0] + jnp.where(late[1], 0, early[0]), early[1] | late[1]

        if fresh is None:
            return jax.lax.cumsum(values, reverse=reverse) + carried[None]
        sums, broken = jax.lax.associative_scan(join, (values, per_row(fresh, values)), reverse)
        return sums + jnp.where(broken, 0, carried[None])

    arrays = whole((carried, values, fresh))
    return whole(jax.lax.platform_dependent(*arrays, cpu=row_by_row, default=in_parallel))


def split_exactly(values: Any, bound: Any = None) -> tuple[Any, Any]:
    """A coarse part, whose sums down the rows are exact, and a small remainder.

    Summed apart, a large value that is added and later taken away leaves no trace in the small
    ones around it. `bound` is at least each column's sum of absolute values.
    """
    xp, kind = library(values), np.finfo(values.dtype)
    fixed = jax.lax.stop_gradient(values) if xp is jnp else values
    if bound is None:
        bound = xp.abs(fixed).sum(axis=0, keepdims=True)
    exponent = xp.maximum(xp.frexp(bound)[1] + 1 - kind.nmant, kind.minexp)
    grain = xp.ldexp(xp.ones_like(bound), exponent)
    coarse = xp.round(fixed / grain) * grain
    return coarse, values - coarse
