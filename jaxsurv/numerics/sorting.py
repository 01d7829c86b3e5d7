"""The order of rows by group and value. On a CPU, NumPy sorts many times faster than XLA."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv.numerics.segments import library


def order_within(values: Any, groups: Any = None, first: Any = None) -> Any:
    """The order by group and then by value.

    Args:
        values: Floats.
        groups: Integers that fit in 32 bits.
        first: A hint for NumPy: among equal values, these rows come first.
    """
    if library(values, groups, first) is not np:
        keys = (values,) if groups is None else (groups, values)
        index = jnp.arange(len(values), dtype="int32")
        return jax.lax.sort((*keys, index), num_keys=len(keys), is_stable=False)[-1]
    values = np.ascontiguousarray(values, float)
    keys, bits = values.view(np.int64), len(values).bit_length()
    if keys.min(initial=0) < 0:  # The bits of negative floats run the other way.
        keys = keys ^ (keys >> 63 & 2**63 - 1)
    if groups is not None and len(groups):
        lowest = int(groups.min())
        width = (int(groups.max()) - lowest).bit_length() + 1
        keys = (keys >> width) + (np.subtract(groups, lowest, dtype=np.int64) << 64 - width)
    # Sorting keys that carry their positions is several times faster than `argsort`.
    keys = keys & -(2 ** (bits + 1))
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
