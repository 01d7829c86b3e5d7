"""The bootstrap, as refits of the same rows with other weights."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxsurv.inference.maximize import maximize
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import FAST_COMPILE, pad

_CELLS, _MOST_AT_ONCE = 2**23, 250


@dataclass(frozen=True, eq=False)
class Resampling:
    """Draws units with replacement. A replicate depends only on the seed and its own number."""

    #: Each row's unit, numbered from 0.
    unit: np.ndarray
    #: How many identical individuals each unit stands for, if not one.
    size: np.ndarray | None
    seed: int

    def factors(self, replicates: Any) -> np.ndarray:
        """Replicates x rows: what each row's weight is multiplied by."""
        units = int(self.unit.max()) + 1

        def counts(replicate: int) -> np.ndarray:
            rng = np.random.default_rng([self.seed, replicate])
            if self.size is None:
                return np.bincount(rng.integers(units, size=units), minlength=units)
            return rng.multinomial(int(self.size.sum()), self.size / self.size.sum()) / self.size

        return np.array([counts(replicate) for replicate in replicates], float)[:, self.unit]


@functools.lru_cache(maxsize=32)
def _refit(model: Any) -> Batched:
    def one(weights: Any, x: Any, y: Any) -> Any:
        result = maximize(model, x, y, weights=weights)
        return result.params, result.status

    return Batched(one, in_axes=(0, None, None), options=FAST_COMPILE)


def refit(
    model: Any, x: Any, y: Any, weights: np.ndarray, resampling: Resampling, count: int, done: Any
) -> tuple[Any, np.ndarray]:
    """Each replicate's parameters and status. `done` is told how many have just finished."""
    size, parts = min(_MOST_AT_ONCE, max(2, _CELLS // len(y))), []
    size = -(-count // -(-count // size))
    for first in range(0, count, size):
        some = range(first, min(first + size, count))
        drawn = pad((resampling.factors(some) * weights).astype(y.lower.dtype), size)
        parts.append(_refit(model).on_host(drawn, x, y))
        done(len(some))
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)
