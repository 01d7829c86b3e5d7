"""Sums over the rows of a large table, a cache-sized block at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.numerics.batching import on_cpu

T = TypeVar("T")
Take = Callable[[Any], Any]

_CPU_CELLS, _ACCELERATOR_CELLS, _FEWEST_ROWS = 2**18, 2**25, 2048
THINNING = 16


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
        return cls(rows, math.ceil(rows / count), count)

    def sum(self, summand: Callable[[Take, Array], T], weights: Array, thin: Any = None) -> T:
        """Add up `summand(take, weights)` over the blocks.

        Args:
            summand: `take(tree)` picks the block's rows from each array of a pytree.
            weights: One per row. A row that an earlier block has counted gets zero.
            thin: A boolean, which may be traced: whether to visit only an evenly spread
                subsample, about one row in `THINNING`.
        """
        if self.count == 1:
            return summand(lambda tree: tree, weights)
        count, stride = self.count, 1
        if thin is not None:
            few = max(1, self.count // THINNING)
            count = jnp.where(thin, few, count)  # type: ignore[assignment]
            stride = jnp.where(thin, self.rows // (few * self.size), 1)  # type: ignore[assignment]

        def block(index: Any) -> T:
            rows = (index * self.size + jnp.arange(self.size)) * stride

            def take(tree: Any) -> Any:
                return jax.tree.map(lambda a: jnp.take(a, rows, axis=0, mode="clip"), tree)

            return summand(take, jnp.where(rows < self.rows, take(weights), 0))

        block = jax.jit(block)  # Traced once, for its shapes and for the loop.
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(block, 0))
        return jax.lax.fori_loop(
            0, count, lambda index, total: jax.tree.map(jnp.add, total, block(index)), zeros
        )
