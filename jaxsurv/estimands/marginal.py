"""Population averages over many draws and grid points, by the cheapest way that is accurate."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxsurv.estimands import averages
from jaxsurv.estimands.averages import Question, Units, Weights
from jaxsurv.estimands.verbs import AREA_COST, Verb
from jaxsurv.models.design import Design, Params
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import pad, round_up

_NODES = (48, 96, 192)
_SMALL_JOB = 2**22  # Up to this many terms, the exact sum is faster than compiling the other way.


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


def _cover(wanted: np.ndarray) -> list[np.ndarray]:
    """The draws and the points that cover the wanted cells, padded to reusable sizes."""
    indices = [np.flatnonzero(wanted.any(axis=others)) for others in ((1, 2), (0, 1))]
    return [
        pad(index, min(round_up(len(index), 1), size)) if len(index) else index
        for index, size in zip(indices, wanted.shape[::2], strict=True)
    ]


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
        self._rules: Any = None
        self._latest: tuple[Any, Any] = (None, None)

    def values(
        self, verb: Verb, curves: np.ndarray, points: np.ndarray
    ) -> Float[np.ndarray, "draws curves points"]:
        """One verb at some of the grid's points."""
        question, rows = Question(self._model, verb, self._individual), len(self._weights.given)
        shape, grouping = (self._count, len(curves), len(points)), self._grid.grouping
        groups = rows if grouping is None else grouping[0].max() + 1
        cost = math.prod(shape) * rows * (AREA_COST if verb in ("rmst", "mean") else 1)
        if cost > _SMALL_JOB and 2 * _NODES[0] * groups < rows:
            values, settled = self._first_attempt(question, curves, points)
            if settled.all():
                return values
            values, settled = values.copy(), settled.copy()
            for nodes in _NODES[1:]:
                # More nodes cannot help where a result is undefined.
                draws, columns = _cover(~settled & np.isfinite(values))
                if len(columns) * rows <= 2 * nodes * groups * len(points):
                    break
                rules = self._compress(nodes, draws)
                answers = self._from_nodes(question, rules, draws, curves, points)
                values[draws], settled[draws] = answers[verb]
        else:
            values, settled = np.empty(shape, points.dtype), np.zeros(shape, bool)
        draws, columns = _cover(~settled)
        for position in np.flatnonzero(~settled.all(axis=(0, 2))):
            x = self._grid.design(curves[position])
            values[draws[:, None], position, columns] = _batched(
                averages.exact, (question,), 2, 3
            ).on_host(*self._take(draws), x, self._weights, points[columns])
        return values

    def _take(self, draws: Any) -> tuple[Params, np.ndarray | None]:
        return jax.tree.map(lambda a: a[draws], (self._draws, self._keys))

    def _first_attempt(self, question: Question, curves: np.ndarray, points: np.ndarray) -> Any:
        """All draws on the fewest nodes. Survival and hazard come together, so keep the latest."""
        if self._rules is None:
            self._rules = self._compress(_NODES[0], slice(None))
        key, wanted = self._latest[0], (curves.tobytes(), points.tobytes())
        if key != wanted or question.verb not in self._latest[1]:
            answers = self._from_nodes(question, self._rules, slice(None), curves, points)
            self._latest = wanted, answers
        return self._latest[1][question.verb]

    def _compress(self, nodes: int, draws: Any) -> Any:
        assert self._grid.grouping is not None
        group, weights = self._grid.grouping[0], self._weights
        member = (np.arange(group.max() + 1)[:, None] == group).astype(weights.given.dtype)
        kernel = _batched(averages.compress, (self._model, nodes), 2, 3)
        return kernel.on_host(*self._take(draws), self._grid.design(0), weights, member)

    def _from_nodes(
        self,
        question: Question,
        rules: Any,
        draws: Any,
        curves: np.ndarray,
        points: np.ndarray,
    ) -> Any:
        assert self._grid.grouping is not None
        group, anchors = self._grid.grouping
        groups = np.arange(group.max() + 1)
        chosen = (curves[:, None] * len(groups) + groups).ravel()
        origin, moved = anchors.take(lambda a: a[groups]), anchors.take(lambda a: a[chosen])
        kernel = _batched(averages.from_nodes, (question,), 2, 3)
        return kernel.on_host(self._take(draws)[0], rules, origin, moved, points)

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
