"""The order of rows by group and value. On a CPU, NumPy sorts many times faster than XLA."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv.numerics.segments import library, rows_at
from jaxsurv.numerics.shortcuts import unless

#: Among more values than this, some would agree in all of their leading bits.
_FEW = 2**13


def _leading_bits(values: Any, groups: Any) -> tuple[Any, int]:
    """Integers in nearly the order wanted, with room for a flag and a position of so many bits.

    Sorting keys that carry their positions is several times faster than `argsort`.
    """
    keys, bits = values.view(np.int64), len(values).bit_length()
    # The bits of negative floats run the other way.
    if library(keys) is not np or keys.min(initial=0) < 0:
        keys = keys ^ (keys >> 63 & 2**63 - 1)
    if groups is not None and len(groups):
        groups = groups.astype(np.int64) - groups.min().astype(np.int64)
        width = library(groups).frexp(groups.max().astype(float))[1].astype(np.int64) + 1
        keys = (keys >> width) + (groups << 64 - width)
    return keys & -(2 ** (bits + 1)), bits


def _order_in_jax(values: Any, groups: Any, first: Any) -> Any:
    index = jnp.arange(len(values), dtype="int32")

    def exact() -> Any:
        keys = (values,) if groups is None else (groups, values)
        return jax.lax.sort((*keys, index), num_keys=len(keys), is_stable=False)[-1]

    if len(values) > _FEW or not jax.enable_x64.value:
        return exact()
    values = jax.lax.stop_gradient(values)
    keys, bits = _leading_bits(values.astype(float), groups)
    keys |= index.astype(int) + (0 if first is None else jnp.where(first, 0, 2**bits))
    keys = jax.lax.sort(keys, is_stable=False)
    order = (keys & 2**bits - 1).astype("int32")
    ranked, leading = rows_at(values, order), keys >> bits + 1
    swapped = (leading[1:] == leading[:-1]) & (ranked[1:] < ranked[:-1])
    return unless(swapped, exact, lambda: order)


def order_within(values: Any, groups: Any = None, first: Any = None) -> Any:
    """The order by group and then by value.

    Args:
        values: Floats.
        groups: Integers that fit in 32 bits.
        first: A hint: among equal values, these rows come first.
    """
    if library(values, groups, first) is not np:
        return _order_in_jax(jnp.asarray(values), groups, first)
    values = np.ascontiguousarray(values, float)
    keys, bits = _leading_bits(values, groups)
    order: Any = np.arange(len(keys))
    keys |= order
    if first is not None:
        keys |= np.left_shift(~first, bits, dtype=np.int64, out=order)
    keys.sort()
    np.bitwise_and(keys, 2**bits - 1, out=order)
    keys >>= bits + 1
    # Values that agree in the bits that were kept may still be out of order.
    alike = np.zeros(len(keys) + 1, bool)
    np.equal(keys[1:], keys[:-1], out=alike[1:-1])
    near = np.flatnonzero(alike[1:] | alike[:-1])
    rows = order.take(near)
    close, joined = values.take(rows), alike.take(near[1:])
    if (joined & (close[1:] < close[:-1])).any():
        by = (close,) if groups is None else (close, groups.take(rows))
        order[near] = rows.take(np.lexsort(by))
    return order
