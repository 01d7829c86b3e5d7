"""The objective of any model whose rows depend on a few linear predictors."""

import itertools
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.likelihood import Bounds
from jaxsurv.inference.objective import Objective, data_status, weigh
from jaxsurv.models.design import Design
from jaxsurv.numerics.blocks import THINNING, Blocks, Take
from jaxsurv.numerics.precision import matmul
from jaxsurv.outcome import Surv

if TYPE_CHECKING:
    from jaxsurv.inference.priors import Prior

MAX_MONOTONIC_TERMS = 8


class RowModel(Protocol):
    """What `Regression` asks of a model."""

    @property
    def risk_sign(self) -> int: ...

    def row_log_likelihood(
        self, design: Design, predictors: Sequence[Array], bounds: Bounds
    ) -> Array: ...

    def time_effect(self, ancillary: Sequence[Array]) -> Any: ...


def parts_of(design: Design) -> dict[str, Design]:
    """The main design and each ancillary one, by the prefix of their parameters' names."""
    return {"": design} | {f"{name}:": design.ancillary[name] for name in sorted(design.ancillary)}


class Scaling(NamedTuple):
    """The weighted means and spreads of one predictor's columns."""

    mean: Array
    spread: Array
    #: What is taken from each column and what it is then divided by.
    centre: Array
    scale: Array

    @classmethod
    def of(cls, part: Design, first: Array, sums: Array, total: Array) -> "Scaling":
        """From the sums of the columns' differences from a row `first`, and of their squares."""
        shift, square = sums / total
        variance, anchors = square - shift**2, part.anchors
        spread = jnp.sqrt(jnp.where(variance > 0, variance, 1))
        centred = ~anchors & anchors.any()
        mean = first + shift
        return cls(mean, spread, jnp.where(centred, mean, 0), jnp.where(anchors, 1, spread))

    def standardise(self, matrix: Array) -> Array:
        return (matrix - self.centre[None]) * (1 / self.scale)[None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Regression(Objective):
    """`u` holds each predictor's coefficients on standardised columns, one after another."""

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
    def of(cls, model: RowModel, design: Design, y: Surv, weights: Array) -> "Regression":
        """Standardise the data and find a start, in one pass over the rows."""
        dtype, parts = weights.dtype, list(parts_of(design).values())
        heaviest = jnp.argmax(weights)[None]
        sample = parts_of(design.take(lambda a: jnp.asarray(a)[heaviest])).values()
        firsts = [part.spread(part.matrix(dtype))[0] for part in sample]
        offset = 0 if design.offset is None else design.spread(jnp.asarray(design.offset, dtype))
        first_offset = 0 if design.offset is None else offset[heaviest[0]]  # type: ignore[index]

        def summarise(take: Take, w: Array) -> Any:
            block, outcome, sums = design.take(take), take(y), []
            for part, first in zip(parts_of(block).values(), firsts, strict=True):
                gaps = part.spread(part.matrix(dtype)) - first[None]
                total = w if len(gaps) == len(w) else w.sum(keepdims=True)
                sums.append(jnp.stack([matmul(total, gaps), matmul(total, gaps**2)]))
            exposure = outcome.time - (0 if outcome.entry is None else outcome.entry)
            if design.offset is not None:
                exposure *= jnp.exp(model.risk_sign * (take(offset) - first_offset))
            columns = [jnp.where(w >= 0, 1, jnp.nan), outcome.event, outcome.time, exposure]
            return sums, [matmul(w, column.astype(dtype)) for column in columns]

        blocks = Blocks.of(len(weights), sum(len(part.sources) for part in parts))
        sums, (total, events, time, exposure) = jax.lax.stop_gradient(
            blocks.sum(summarise, weights)
        )
        firsts = jax.lax.stop_gradient(firsts)
        scalings = [Scaling.of(*each, total) for each in zip(parts, firsts, sums, strict=True)]
        valid = jnp.isfinite(total + exposure + sum(each.sum() for each in sums))
        level = (
            model.risk_sign * jnp.log(jnp.where(events > 0, events, 1) / exposure) - first_offset
        )
        width = sum(len(part.sources) for part in parts)
        zeros, log_time = jnp.zeros(width, dtype), jnp.log(time / total)
        self = cls(
            model, design, y, weights, scalings, log_time, zeros, events, data_status(valid, events)
        )
        level = jnp.where(jnp.isfinite(level), level, 0) + self.time_shift(zeros)
        return replace(self, start=jnp.where(self._main_anchors, jax.lax.stop_gradient(level), 0))

    @property
    def parts(self) -> dict[str, Design]:
        return parts_of(self.design)

    @property
    def _main_anchors(self) -> np.ndarray:
        return np.pad(self.design.anchors, (0, len(self.start) - len(self.design.anchors)))

    @property
    def _blocks(self) -> Blocks:
        return Blocks.of(len(self.weights), len(self.start))

    def split(self, u: Array) -> list[Array]:
        """Each predictor's share of `u`."""
        return jnp.split(u, np.cumsum([len(part.sources) for part in self.parts.values()])[:-1])

    def time_shift(self, u: Array) -> Any:
        """What `u` adds to the intercept so that it describes the mean follow-up time.

        A proportional-hazards intercept describes time 1. If that is far from the data, it is
        tied to the shape along a narrow curved valley, which this straightens.
        """
        pairs = zip(self.scalings[1:], self.split(u)[1:], strict=True)
        typical = [
            matmul(scaling.standardise(scaling.mean[None])[0], own) for scaling, own in pairs
        ]
        effect = self.model.time_effect(typical) if self.design.anchors.any() else None
        return 0 if effect is None else effect * self.log_time

    def _linear(self, u: Array) -> Array:
        shift = self.time_shift(u)
        return u if isinstance(shift, int) else u - jnp.where(self._main_anchors, shift, 0)

    def params(self, u: Array) -> "OrderedDict[str, Array]":
        params: OrderedDict[str, Array] = OrderedDict()
        shares = zip(self.parts.items(), self.scalings, self.split(self._linear(u)), strict=True)
        for (prefix, part), scaling, own in shares:
            slopes = own / scaling.scale
            linear = slopes - jnp.where(part.anchors, matmul(scaling.centre, slopes), 0)
            params.update(part.collapse(linear, prefix))
        return params

    def _matrices(self, design: Design) -> list[Array]:
        pairs = zip(parts_of(design).values(), self.scalings, strict=True)
        return [scaling.standardise(part.matrix(self.start.dtype)) for part, scaling in pairs]

    def _predictors(self, design: Design, matrices: list[Array], linear: Array) -> list[Array]:
        shares = zip(parts_of(design).values(), matrices, self.split(linear), strict=True)
        return [part.predictor(matrix, own) for part, matrix, own in shares]

    def cached(self) -> "Regression":
        return replace(self, cache=(self._matrices(self.design), Bounds.of(self.y)))

    def contributions(self, u: Array) -> Array:
        matrices, bounds = self.cache or (self._matrices(self.design), Bounds.of(self.y))
        predictors = self._predictors(self.design, matrices, self._linear(u))
        return weigh(self.model.row_log_likelihood(self.design, predictors, bounds), self.weights)

    def _row_derivatives(self, linear: Array, take: Take, weights: Array) -> Any:
        """Each row's columns, its contribution, and the derivatives of that by its predictors."""
        design, bounds = self.design.take(take), Bounds.of(take(self.y))
        matrices = self._matrices(design)
        predictors = self._predictors(design, matrices, linear)

        def rows(changes: Array) -> Array:
            # Rows are independent, so moving a predictor for all at once differentiates each.
            moved = [predictor + changes[i] for i, predictor in enumerate(predictors)]
            return self.model.row_log_likelihood(design, moved, bounds)

        zero, units = (
            jnp.zeros(len(predictors), linear.dtype),
            jnp.eye(len(predictors), dtype=linear.dtype),
        )
        slopes, curvatures = {}, {}
        for a, b in itertools.combinations_with_replacement(range(len(predictors)), 2):
            (value, slopes[a]), (_, curvatures[a, b]) = jax.jvp(
                lambda at, a=a: jax.jvp(rows, (at,), (units[a],)), (zero,), (units[b],)
            )
        columns = [p.spread(m) for p, m in zip(parts_of(design).values(), matrices, strict=True)]
        return columns, *jax.tree.map(lambda v: weigh(v, weights), (value, slopes, curvatures))

    def derivatives(self, u: Array, thin: Any = None) -> tuple[Array, Array, Array]:
        linear = self._linear(u)

        def summand(take: Take, weights: Array) -> Any:
            columns, value, slopes, curvatures = self._row_derivatives(linear, take, weights)

            def total(row_values: Array, a: int, b: int | None = None) -> Array:
                """Sum of value * column of a * column of b. A constant has one row for all."""
                sides = [columns[a], jnp.ones((1, 1), u.dtype) if b is None else columns[b]]
                left, right = sides
                if len(left) == len(right) == len(row_values):
                    return matmul(left.T * row_values[None], right)
                reduce = [
                    matmul(row_values, s) if len(s) == len(row_values) else s[0] for s in sides
                ]
                both = len(left) != len(row_values) != len(right)
                return jnp.outer(*reduce) * (row_values.sum() if both else 1)

            gradient = [total(slope, a)[:, 0] for a, slope in slopes.items()]
            return value.sum(), gradient, {key: total(c, *key) for key, c in curvatures.items()}

        value, gradients, upper = self._blocks.sum(summand, self.weights, thin)
        order = range(len(gradients))
        hessian = jnp.block(
            [[upper[a, b] if a <= b else upper[b, a].T for b in order] for a in order]
        )
        gradient = jnp.concatenate(gradients)
        if linear is not u:
            jacobian = jax.jacfwd(self._linear)(u)
            bend = jax.hessian(lambda u, slope=gradient: matmul(slope, self._linear(u)))(u)
            hessian = matmul(jacobian.T, matmul(hessian, jacobian)) + bend
            gradient = matmul(gradient, jacobian)
        return -value, -gradient, -hessian

    def scores(self, u: Array) -> Array:
        linear = self._linear(u)
        columns, _, slopes, _ = self._row_derivatives(linear, lambda tree: tree, self.weights)
        scores = jnp.hstack([slope[:, None] * columns[a] for a, slope in slopes.items()])
        return scores if linear is u else matmul(scores, jax.jacfwd(self._linear)(u))

    @property
    def thins(self) -> bool:
        return self._blocks.count >= THINNING // 2

    @property
    def monotonic_terms(self) -> np.ndarray:
        """For each monotonic term, which coordinates of `u` are its steps."""
        parts = list(self.parts.values())
        terms = [
            np.concatenate([(other.sources == j) & (other is part) for other in parts])
            for part in parts
            for j, _ in part.monotonic
        ]
        return np.reshape(terms, (len(terms), len(self.start)))

    @property
    def signs(self) -> np.ndarray | None:
        terms = self.monotonic_terms
        terms = terms[terms.sum(axis=1) > 1] if len(terms) else terms
        if len(terms) > MAX_MONOTONIC_TERMS:
            raise ValueError(
                f"Maximum likelihood tries both directions of each monotonic term, so it takes at "
                f"most {MAX_MONOTONIC_TERMS} of them; got {len(terms)}. Sample this model instead."
            )
        if not len(terms):
            return None
        return np.array(list(itertools.product([1, -1], repeat=len(terms)))) @ terms

    def prior(self, priors: Mapping[Any, Any]) -> "Prior":
        from jaxsurv.models.coordinates import RegressionPrior

        return RegressionPrior.of(self, priors)
