"""The objective of any model whose rows depend on a few linear predictors."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.likelihood import Bounds
from jaxsurv.inference.head_start import HeadStart
from jaxsurv.inference.objective import Clusters, by_cluster, data_status, weigh
from jaxsurv.models.design import Design
from jaxsurv.models.linear import Linear
from jaxsurv.models.scaling import Scaling, summarise
from jaxsurv.numerics.blocks import Blocks, Take
from jaxsurv.numerics.precision import matmul
from jaxsurv.outcome import Surv


class RowModel(Protocol):
    """What `Regression` asks of a model."""

    @property
    def risk_sign(self) -> int: ...

    def row_log_likelihood(
        self, design: Design, predictors: Sequence[Array], bounds: Bounds
    ) -> Array: ...

    def time_effect(self, ancillary: Sequence[Array]) -> Any: ...


def _along(function: Callable[[list[Array]], Any], index: int) -> Callable[[list[Array]], Any]:
    """A function's value, and its derivative as one predictor rises for all rows at once.

    Rows are independent, so that is each row's derivative by its own predictor.
    """

    def derivative(at: list[Array]) -> Any:
        def moved(predictor: Array) -> Any:
            return function([*at[:index], predictor, *at[index + 1 :]])

        return jax.jvp(moved, (at[index],), (jnp.ones_like(at[index]),))

    return derivative


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Regression(Linear):
    """The likelihood of independent rows, differentiated by their predictors."""

    model: RowModel = field(metadata={"static": True})
    design: Design
    y: Surv
    weights: Array
    scalings: list[Scaling]
    #: The logarithm of the mean follow-up time.
    log_time: Array
    start: Array
    size: Array
    status: Array
    cache: tuple[list[Array], Bounds] | None = None

    @classmethod
    def of(
        cls, model: RowModel, design: Design, y: Surv, weights: Array, exact: bool = False
    ) -> "Regression":
        """Standardise the data and find a start; unless `exact`, from a subsample of many rows."""
        found = summarise(*jax.lax.stop_gradient((design, y, weights)), model.risk_sign, exact)
        events = jax.lax.stop_gradient(matmul(weights, y.event.astype(weights.dtype)))
        status = data_status(found.finite & jnp.all(weights >= 0), events)
        zeros = jnp.zeros(design.size, weights.dtype)
        self = cls(model, design, y, weights, found.scalings, found.log_time, zeros, events, status)
        level = found.level + self.time_shift(zeros)
        return replace(self, start=jnp.where(self._main_anchors, level, 0))

    @property
    def _main_anchors(self) -> np.ndarray:
        return np.pad(self.design.anchors, (0, len(self.start) - len(self.design.anchors)))

    @property
    def _blocks(self) -> Blocks:
        return Blocks.of(len(self.weights), len(self.start))

    def time_shift(self, u: Array) -> Any:
        """What `u` adds to the intercept so that it describes the mean follow-up time.

        A proportional-hazards intercept describes time 1. If that is far from the data, it is
        tied to the shape along a narrow curved valley, which this straightens.
        """
        pairs = zip(self.scalings[1:], self.split(u)[1:], strict=True)
        typical = [scaling.typical(own) for scaling, own in pairs]
        effect = self.model.time_effect(typical) if self.design.anchors.any() else None
        return 0 if effect is None else effect * self.log_time

    def _linear(self, u: Array) -> Array:
        shift = self.time_shift(u)
        return u if isinstance(shift, int) else u - jnp.where(self._main_anchors, shift, 0)

    def _matrices(self, design: Design) -> list[Array]:
        pairs = zip(design.parts.values(), self.scalings, strict=True)
        return [scaling.standardise(part.matrix(self.start.dtype)) for part, scaling in pairs]

    def _predictors(self, design: Design, matrices: list[Array], linear: Array) -> list[Array]:
        shares = zip(design.parts.values(), matrices, self.split(linear), strict=True)
        return [part.predictor(matrix, own, self.cache is not None) for part, matrix, own in shares]

    def cached(self) -> "Regression":
        exact = self
        if self._blocks.thins:  # Priors are stated at the means of all rows, not of a subsample.
            exact = Regression.of(self.model, self.design, self.y, self.weights, exact=True)
        cache = exact._matrices(self.design), Bounds.of(self.y)
        return replace(exact, status=self.status, cache=cache)

    def contributions(self, u: Array) -> Array:
        matrices, bounds = self.cache or (self._matrices(self.design), Bounds.of(self.y))
        predictors = self._predictors(self.design, matrices, self._linear(u))
        return weigh(self.model.row_log_likelihood(self.design, predictors, bounds), self.weights)

    def _row_derivatives(
        self, linear: Array, take: Take, weights: Array
    ) -> tuple[list[tuple[int, Array | None]], dict[tuple[int, ...], Array]]:
        """The columns of some rows, and the derivatives of their contributions.

        Columns come in groups, each with the number of its predictor; None is an intercept.
        Derivatives are by predictor: () is the value, (0,) a slope and (0, 1) a curvature.
        """
        design, bounds = self.design.take(take), Bounds.of(take(self.y))
        matrices = self._matrices(design)
        groups: list[tuple[int, Array | None]] = []
        for a, (part, matrix) in enumerate(zip(design.parts.values(), matrices, strict=True)):
            groups += [(a, None)] * (part.intercept is True)
            groups += [(a, part.spread(matrix))] * (part.width > 0)

        def rows(at: list[Array]) -> Array:
            return self.model.row_log_likelihood(design, at, bounds)

        predictors = self._predictors(design, matrices, linear)
        found: dict[tuple[int, ...], Array] = {}
        for a, b in itertools.combinations_with_replacement(range(len(predictors)), 2):
            (value, found[(a,)]), (_, found[a, b]) = _along(_along(rows, a), b)(predictors)
            found.setdefault((), value)
        return groups, {key: weigh(values, weights) for key, values in found.items()}

    def derivatives(self, u: Array, thin: Any = None) -> tuple[Array, Array, Array]:
        linear = self._linear(u)

        def summand(take: Take, weights: Array) -> tuple[Array, list[Array], list[list[Array]]]:
            groups, rows = self._row_derivatives(linear, take, weights)
            stacked, place = jnp.stack(list(rows.values())), list(rows).index
            totals = stacked.sum(axis=1, keepdims=True)
            moments = [totals if z is None else matmul(stacked, z.T) for _, z in groups]

            def block(i: int, j: int) -> Array:
                (a, left), (b, right) = groups[i], groups[j]
                if left is None:
                    return moments[j][place((a, b))][None]
                if right is None:
                    return moments[i][place((a, b))][:, None]
                return matmul(left, right.T * rows[a, b][:, None])

            gradient = [moment[place((a,))] for moment, (a, _) in zip(moments, groups, strict=True)]
            upper = [[block(i, j) for j in range(i, len(groups))] for i in range(len(groups))]
            return totals[place(()), 0], gradient, upper

        value, gradients, upper = self._blocks.sum(summand, self.weights, thin)
        order = range(len(upper))
        hessian = jnp.block(
            [[upper[i][j - i] if i <= j else upper[j][i - j].T for j in order] for i in order]
        )
        gradient = jnp.concatenate(gradients)
        if linear is not u:
            jacobian = jax.jacfwd(self._linear)(u)
            bend = jax.hessian(lambda u, slope=gradient: matmul(slope, self._linear(u)))(u)
            hessian = matmul(jacobian.T, matmul(hessian, jacobian)) + bend
            gradient = matmul(gradient, jacobian)
        return -value, -gradient, -hessian

    def scores(self, u: Array, cluster: Clusters | None = None) -> Array:
        linear = self._linear(u)
        groups, rows = self._row_derivatives(linear, lambda tree: tree, self.weights)
        scores = jnp.vstack([rows[(a,)][None] * (1 if z is None else z) for a, z in groups]).T
        scores = by_cluster(scores, cluster)
        return scores if linear is u else matmul(scores, jax.jacfwd(self._linear)(u))

    def head_start(self) -> HeadStart | None:
        return HeadStart.at(self.start) if self._blocks.thins else None
