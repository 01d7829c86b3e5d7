"""Sums within groups and along runs of rows, for NumPy and JAX arrays alike.

Work that is done once on concrete data stays in NumPy, where nothing has to be compiled.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def library(*trees: Any) -> Any:
    """`jax.numpy` if any array is JAX's, or else NumPy."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def per_row(values: Any, like: Any) -> Any:
    """A vector, shaped to multiply the rows of `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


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
        return values.take(index, axis=0, mode="clip")
    return jnp.asarray(values).at[index].get(mode="clip", wrap_negative_indices=False)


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


def order_within(values: Any, groups: Any = None) -> Any:
    """The order by group and then by value. NumPy sorts ten times faster than XLA on a CPU."""
    if library(values, groups) is not np:
        keys = (values,) if groups is None else (groups, values)
        rows = jnp.arange(len(values), dtype="int32")
        return jax.lax.sort((*keys, rows), num_keys=len(keys), is_stable=False)[-1]
    order = np.argsort(values)
    if groups is None:
        return order
    # One sort of packed integers is several times faster than a stable `argsort`.
    packed = groups.take(order).astype(np.int64) << 32 | np.arange(len(order))
    packed.sort()
    return order.take(packed & (2**32 - 1))


def group_minima(values: Any, group: Any, count: int) -> Any:
    """The least value in each group, or infinity in an empty one."""
    if library(values, group) is jnp:
        return jax.ops.segment_min(values, group, count)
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
        return scan_sums(jnp.zeros(values.shape[1:], values.dtype), values, fresh, reverse)[1]
    step = -1 if reverse else 1
    if labels is None:
        return np.cumsum(values[::step], axis=0, dtype=values.dtype)[::step]
    sums, firsts = np.array(values), np.flatnonzero(starts_of_runs(labels))
    runs = np.stack([firsts, np.append(firsts, len(sums))[1:]], axis=1)
    for first, stop in runs[runs[:, 1] > runs[:, 0] + 1].tolist():
        run = sums[first:stop][::step]
        np.add.accumulate(run, out=run)
    return sums


def scan_sums(
    carried: Any, values: Any, fresh: Any, reverse: bool = False, inclusive: bool = True
) -> tuple[Any, Any]:
    """The last of the running sums that continue from `carried`, and all of them.

    Args:
        fresh: Where they start again from 0, if anywhere.
        inclusive: Whether a row's sum includes the row.
    """

    def row_by_row(carried: Any, values: Any, fresh: Any) -> Any:
        """XLA makes this one native loop on a CPU, several times faster than its own `cumsum`."""

        def add(total: Any, row: Any) -> Any:
            total = total if fresh is None else jnp.where(row[1], 0, total)
            return total + row[0], total + row[0] if inclusive else total

        return jax.lax.scan(add, carried, (values, fresh), reverse=reverse)

    def in_parallel(carried: Any, values: Any, fresh: Any) -> Any:
        def join(early: Any, late: Any) -> Any:
            return late[0] + jnp.where(late[1], 0, early[0]), early[1] | late[1]

        step = -1 if reverse else 1
        rows = jnp.concatenate([carried[None], values[::step]])
        if fresh is None:
            sums = jax.lax.cumsum(rows)
            return sums[-1], (sums[1:] if inclusive else sums[:-1])[::step]
        fresh = per_row(jnp.pad(fresh[::step], (1, 0)), rows)
        sums = jax.lax.associative_scan(join, (rows, fresh))[0]
        return sums[-1], (sums[1:] if inclusive else jnp.where(fresh[1:], 0, sums[:-1]))[::step]

    return jax.lax.platform_dependent(carried, values, fresh, cpu=row_by_row, default=in_parallel)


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
