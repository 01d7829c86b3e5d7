"""Population averages over many draws and grid points, by the cheapest way that is accurate."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxsurv.estimands import averages
from jaxsurv.estimands.averages import Question, Units, Weights
from jaxsurv.estimands.verbs import Verb
from jaxsurv.models.design import Design, Params
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import pad, round_up

_NODES = (32, 64, 128, 256)
_SMALL_JOB = 2**22  # Up to this many terms, the exact sum is faster than compiling the other way.
_TOLERANCE = {np.dtype(np.float64): 1e-8, np.dtype(np.float32): 2e-5}


class Grid(NamedTuple):
    """A population, moved to each of several covariate settings."""

    design: Callable[[int], Design]
    #: If the rows form a few groups within which only the main predictor differs, and by the same
    #: amounts at every point: each row's group, and a row of each group at each point.
    grouping: tuple[np.ndarray, Design] | None


@functools.cache
def _batched(
    function: Callable[..., Any], static: tuple[Any, ...], mapped: int, shared: int
) -> Batched:
    return Batched(functools.partial(function, *static), in_axes=(0,) * mapped + (None,) * shared)


class Averager:
    """Averages verbs over a population.

    The rows are replaced by Chebyshev nodes on their main predictor. Every result from nodes comes
    with an error estimate; those that miss the tolerance get more nodes, or the exact sum.
    """

    def __init__(
        self,
        model: Parametric,
        draws: Params,
        grid: Grid,
        weights: np.ndarray,
        units: Units | None,
        seed: int | None,
        individual: bool,
    ) -> None:
        self._model, self._draws, self._grid, self._individual = model, draws, grid, individual
        self._weights, self._count = Weights(weights, units), len(jax.tree.leaves(draws)[0])
        self._keys = None
        if seed is not None and units is not None:
            self._keys = np.random.default_rng(seed).integers(
                2**32, size=(self._count, 2), dtype=np.uint32
            )
        self._rules: dict[int, Any] = {}

    def values(
        self, verb: Verb, curves: np.ndarray, points: np.ndarray
    ) -> Float[np.ndarray, "draws curves points"]:
        """One verb at some of the grid's points."""
        question, rows = Question(self._model, verb, self._individual), len(self._weights.given)
        values = np.empty((self._count, len(curves), len(points)), points.dtype)
        error = np.full(values.shape, np.inf)
        if self._grid.grouping is not None and values.size * rows > _SMALL_JOB:
            groups = self._grid.grouping[0].max() + 1
            for nodes in _NODES:
                # More nodes cannot help where a result is undefined.
                if np.mean(error > _TOLERANCE[points.dtype]) * rows < 2 * nodes * groups:
                    break
                values, error = self._from_nodes(question, nodes, curves, points)
        unsettled = ~(error <= _TOLERANCE[points.dtype])
        for position in np.flatnonzero(unsettled.any(axis=(0, 2))):
            draws, columns = (np.flatnonzero(unsettled[:, position].any(axis=a)) for a in (1, 0))
            draws, columns = (
                pad(a, min(round_up(max(len(a), 8), 1), n))
                for a, n in zip((draws, columns), values.shape[::2], strict=True)
            )
            chosen = jax.tree.map(lambda a, draws=draws: a[draws], (self._draws, self._keys))
            x = self._grid.design(curves[position])
            values[draws[:, None], position, columns] = _batched(
                averages.exact, (question,), 2, 3
            ).on_host(*chosen, x, self._weights, points[columns])
        return values

    def _from_nodes(
        self, question: Question, nodes: int, curves: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self._grid.grouping is not None
        group, anchors = self._grid.grouping
        groups = np.arange(group.max() + 1)
        if nodes not in self._rules:
            member = (groups[:, None] == group).astype(points.dtype)
            self._rules[nodes] = _batched(averages.compress, (self._model, nodes), 2, 3).on_host(
                self._draws, self._keys, self._grid.design(0), self._weights, member
            )
        chosen = (curves[:, None] * len(groups) + groups).ravel()
        origin, anchors = (anchors.take(lambda a, rows=rows: a[rows]) for rows in (groups, chosen))
        return _batched(averages.from_nodes, (question,), 2, 3).on_host(
            self._draws, self._rules[nodes], origin, anchors, points
        )

    def changes(
        self, directions: np.ndarray, verb: Verb, curves: np.ndarray, points: np.ndarray
    ) -> Float[np.ndarray, "directions+units curves points"]:
        """The derivatives at the first draw, for the delta method."""
        kernel = _batched(averages.changes, (Question(self._model, verb, self._individual),), 1, 4)
        params = jax.tree.map(lambda a: a[0], self._draws)
        designs = map(self._grid.design, curves)
        return np.stack(
            [kernel.on_host(points, params, directions, x, self._weights).T for x in designs],
            axis=1,
        )
