"""Where an estimate's numbers come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsurv.frame.uncertainty import IntervalMethod, Parameters

#: Takes the positions of some curves and a slice of the times; gives layers x curves x times.
Tile = Callable[[np.ndarray, slice], np.ndarray]


@dataclass(frozen=True, eq=False)
class Source:
    """Computes them a tile at a time."""

    #: One layer for each posterior draw, or a single one for a point estimate.
    values: Tile
    #: For a point estimate: its change along independent directions of unit variance.
    changes: Tile | None
    #: The number of draws or of directions.
    layers: int
    #: One layer of standard errors, if they are cheaper than `changes`.
    errors: Tile | None = None
    #: Takes a level and a method, and gives the two limits, if they are not from `errors`.
    limits: Callable[[float, IntervalMethod], Tile] | None = None
    #: Whether the values are step functions of the times or probabilities.
    steps: bool = False
    #: Whether the uncertainty is known at all. A neural network's is not.
    has_errors: bool = True

    @classmethod
    def of(cls, parameters: Parameters, values: Tile, changes: Any, more: int = 0) -> "Source":
        """From a smooth model's tiles. `changes` has `more` layers than there are directions."""
        if parameters.is_posterior:
            return cls(values, None, parameters.size)
        if parameters.covariance is None:
            return cls(values, lambda *tile: values(*tile) * np.nan, 1, has_errors=False)
        return cls(values, changes, parameters.layers + more)

    def select(self, curves: np.ndarray) -> "Source":
        """A source whose curves are copies of these. Each is computed once for a tile."""

        def copies(tile: Any) -> Any:
            def selected(chosen: np.ndarray, times: slice) -> np.ndarray:
                needed, where = np.unique(curves[chosen], return_inverse=True)
                return tile(needed, times)[:, where]

            return None if tile is None else selected

        own = self.limits
        limits = None if own is None else lambda *options: copies(own(*options))
        values, changes, errors = map(copies, (self.values, self.changes, self.errors))
        return Source(values, changes, self.layers, errors, limits, self.steps)

    @classmethod
    def side_by_side(cls, sources: Sequence["Source"]) -> "Source":
        """From a source for each single time."""

        def joined(tiles: list[Any]) -> Any:
            def tile(chosen: np.ndarray, times: slice) -> np.ndarray:
                return np.concatenate([one(chosen, slice(None)) for one in tiles[times]], axis=-1)

            return None if tiles[0] is None else tile

        values, changes = joined([s.values for s in sources]), joined([s.changes for s in sources])
        return cls(values, changes, sources[0].layers)

    def contrast(self, rows: np.ndarray, references: np.ndarray, ratio: bool) -> "Source":
        def pair(tile: Tile, chosen: np.ndarray, times: slice) -> list[np.ndarray]:
            needed, where = np.unique([rows[chosen], references[chosen]], return_inverse=True)
            both = tile(needed, times)
            return [both[:, positions] for positions in where.reshape(2, -1)]

        @np.errstate(divide="ignore", invalid="ignore")
        def values(chosen: np.ndarray, times: slice) -> np.ndarray:
            own, other = pair(self.values, chosen, times)
            result = own / other if ratio else own - other
            # A quantile that a step curve does not reach is unknown rather than infinite.
            return np.where(np.isinf(own + other), np.nan, result) if self.steps else result

        @np.errstate(divide="ignore", invalid="ignore")
        def changes(chosen: np.ndarray, times: slice) -> np.ndarray:
            assert self.changes is not None
            own, other = pair(self.changes, chosen, times)
            if not ratio:
                return own - other
            top, bottom = pair(self.values, chosen, times)
            return (own - other * top / bottom) / bottom

        return replace(
            self, values=values, changes=self.changes and changes, errors=None, limits=None
        )
