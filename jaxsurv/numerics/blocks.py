"""Sums over the rows of a large table, a cache-sized block at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.numerics.batching import on_cpu
from jaxsurv.numerics.devices import row_shards

T = TypeVar("T")
Take = Callable[[Any], Any]

_CPU_CELLS, _ACCELERATOR_CELLS, _FEWEST_ROWS = 250_000, 2**25, 2048
_THINNING = 10


@dataclass(frozen=True)
class Blocks:
    """A split of `rows` rows into `count` blocks of `size`."""

    rows: int
    size: int
    count: int

    @classmethod
    def of(cls, rows: int, columns: int) -> "Blocks":
        """Blocks that suit the default device."""
        cells = _CPU_CELLS if on_cpu() else _ACCELERATOR_CELLS
        count = math.ceil(rows / max(_FEWEST_ROWS, cells // max(columns, 16)))
        if on_cpu() and rows >= _THINNING * max(_FEWEST_ROWS, 20 * columns):
            count = max(count, _THINNING)  # Enough for one block to be a useful subsample.
        return cls(rows, math.ceil(rows / count), count)

    @property
    def thins(self) -> bool:
        """Whether there are enough blocks for a subsample to save time."""
        return self.count >= _THINNING

    def sum(
        self,
        summand: Callable[[Take, Array], T],
        weights: Array,
        thin: Any = None,
        until: Any = None,
    ) -> T:
        """Add up `summand(take, weights)` over the blocks.

        Args:
            summand: `take(tree)` picks the block's rows from each array of a pytree.
            weights: One per row. Rows past the end, which only fill a block, get zero.
            thin: A boolean, which may be traced: whether to estimate the sum from an evenly
                spread subsample of about one row in ten.
            until: If given, blocks that start at or after this row are skipped.
        """
        if self.count == 1:
            return summand(lambda tree: tree, weights)
        # With sharded rows, a block takes an equal part from each device.
        shards = row_shards() if self.rows % row_shards() == 0 else 1
        length, size = self.rows // shards, -(-self.size // shards)
        count: Any = self.count if until is None or shards > 1 else -(-until // size)
        stride: Any = 1
        if thin is not None and self.thins:
            few = max(1, self.count // _THINNING)
            count = jnp.where(thin, few, count)
            stride = jnp.where(thin, math.ceil(length / (few * size)), 1)

        def block(index: Any) -> T:
            rows = (index * size + jnp.arange(size)) * stride

            def pick(a: Any) -> Array:
                if shards == 1:
                    return jnp.take(a, rows, axis=0, mode="clip")
                parts = jnp.take(a.reshape(shards, length, *a.shape[1:]), rows, axis=1, mode="clip")
                return parts.reshape(shards * size, *a.shape[1:])

            inside = jnp.tile(rows < length, shards)
            own = jnp.where(inside, pick(weights) * jnp.asarray(stride, weights.dtype), 0)
            return summand(lambda tree: jax.tree.map(pick, tree), own)

        traced_once = jax.jit(block)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(traced_once, 0))
        return jax.lax.fori_loop(
            0, count, lambda index, total: jax.tree.map(jnp.add, total, traced_once(index)), zeros
        )
