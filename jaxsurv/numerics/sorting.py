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
        rows = jnp.arange(len(values), dtype="int32")
        return jax.lax.sort((*keys, rows), num_keys=len(keys), is_stable=False)[-1]
    order = _by_value(np.ascontiguousarray(values, float), first)
    if groups is None:
        return order
    return order.take(_unpacked(groups.take(order).astype(np.int64) << 32, 32)[0])


def _unpacked(keys: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort keys with their positions in their low bits, several times faster than `argsort`."""
    keys |= np.arange(len(keys))
    keys.sort()
    return keys & (2**bits - 1), keys


def _by_value(values: np.ndarray, first: np.ndarray | None) -> np.ndarray:
    bits, keys = len(values).bit_length(), values.view(np.int64)
    if keys.min(initial=0) < 0:  # The bits of negative floats run the other way.
        keys = keys ^ (keys >> 63 & 2**63 - 1)
    keys = keys & -(2 ** (bits + 1))
    if first is not None:
        keys |= np.left_shift(~first, bits, dtype=np.int64)
    order, keys = _unpacked(keys, bits)
    keys >>= bits + 1
    # Values that agree in their leading bits may still be out of order.
    alike = np.zeros(len(keys) + 1, bool)
    np.equal(keys[1:], keys[:-1], out=alike[1:-1])
    near = np.flatnonzero(alike[1:] | alike[:-1])
    rows = order.take(near)
    if ((close := values.take(rows))[1:] < close[:-1]).any():
        order[near] = rows.take(np.argsort(close, kind="stable"))
    return order
