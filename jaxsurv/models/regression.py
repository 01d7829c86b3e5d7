"""The objective of any model whose rows depend on a few linear predictors."""

from collections.abc import Sequence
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
from jaxsurv.models.origins import Roles
from jaxsurv.models.row_derivatives import Rows, assemble
from jaxsurv.models.scaling import Scaling, summarise
from jaxsurv.numerics.blocks import Blocks, Take
from jaxsurv.numerics.precision import matmul
from jaxsurv.outcome import Surv


class RowModel(Protocol):
    """What `Regression` asks of a model.

    It also has `anchor` if one of its `roles` is anchored, and `proper` if it has knots.
    """

    @property
    def risk_sign(self) -> int: ...

    @property
    def roles(self) -> Roles: ...

    def row_log_likelihood(
        self, design: Design, predictors: Sequence[Array], bounds: Bounds, knots: Any
    ) -> Array: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Regression(Linear):
    """The likelihood of independent rows, differentiated by their predictors."""

    model: RowModel = field(metadata={"static": True})
    design: Design
    y: Surv
    weights: Array
    #: The model's knots, if it has any, under their name among the parameters.
    fixed: dict[str, Array]
    scalings: list[Scaling]
    #: The logarithm of the mean follow-up time.
    log_time: Array
    #: Each predictor's start, and what a change of 1 in `u` is to it.
    origins: Array
    units: Array
    size: Array
    status: Array
    cache: tuple[list[Array], Bounds] | None = None

    @classmethod
    def of(
        cls,
        model: RowModel,
        design: Design,
        y: Surv,
        weights: Array,
        fixed: dict[str, Array] | None = None,
        exact: bool = False,
    ) -> "Regression":
        """Standardise the data and find a start; unless `exact`, from a subsample of many rows."""
        fixed = jax.lax.stop_gradient(fixed or {})
        found = summarise(*jax.lax.stop_gradient((design, y, weights)), model.risk_sign, exact)
        events = jax.lax.stop_gradient(matmul(weights, y.event.astype(weights.dtype)))
        status = data_status(found.finite & jnp.all(weights >= 0), events)
        scalings, knots = found.scalings, next(iter(fixed.values()), None)
        if _absorbs(model.roles, design):
            scalings = [scalings[0]._replace(centre=scalings[0].mean), *scalings[1:]]
        origins = model.roles.origins(found, model.risk_sign, knots)
        return cls(
            model, design, y, weights, fixed, scalings, found.log_time, *origins, events, status
        )

    @property
    def _knots(self) -> Any:
        return next(iter(self.fixed.values()), None)

    @property
    def _owners(self) -> np.ndarray:
        """The predictor of each coordinate."""
        return np.repeat(range(len(self.parts)), [len(p.sources) for p in self.parts.values()])

    @property
    def _anchors(self) -> np.ndarray:
        return np.concatenate([part.anchors for part in self.parts.values()])

    @property
    def _roots(self) -> np.ndarray:
        """The coordinates that are a parameter's square root, so that 0 is a regular optimum."""
        pairs = zip(self.model.roles.parameters, list(self.parts.values())[1:], strict=True)
        roots = np.array([False, *(p.vanishes and part.constant for p, part in pairs)])
        return roots[self._owners] & (self.cache is None)

    @property
    def start(self) -> Array:  # type: ignore[override]
        levels = jnp.where(self._anchors, (self.origins / self.units)[self._owners], 0)
        return jnp.where(self._roots, 1, levels)

    @property
    def _blocks(self) -> Blocks:
        return Blocks.of(len(self.weights), self.design.size)

    @property
    def anchored(self) -> int | None:  # type: ignore[override]
        number = self.model.roles.anchored
        return number if (self._anchors & (self._owners == number)).any() else None

    def unit(self, number: int) -> Any:
        return self.units[number] if number and self.model.roles.has_units else 1

    def _scaled(self, u: Array) -> Array:
        if self.model.roles.has_units:
            u = u * self.units[self._owners]
        if not self._roots.any():
            return u
        # The floor keeps the curvature at 0, where the chain rule would give 0 * inf.
        squares = jnp.where(self._roots, u, 1) ** 2 + jnp.finfo(u.dtype).eps ** 2
        return jnp.where(self._roots, self.origins[self._owners] + jnp.log(squares), u)

    def time_shift(self, u: Array) -> Any:
        """What `u` adds to the anchored intercept so that it describes the mean follow-up time.

        A proportional-hazards intercept describes time 0 or 1. If that is far from the data, it is
        tied to the shape along a narrow curved valley, which this straightens.
        """
        pairs = zip(self.scalings[1:], self.split(self._scaled(u))[1:], strict=True)
        typical = [scaling.typical(own) for scaling, own in pairs]
        return self.model.anchor(typical, self._knots, self.log_time)  # type: ignore[attr-defined]

    def _linear(self, u: Array) -> Array:
        if self.anchored is None:
            return self._scaled(u)
        level = self._anchors & (self._owners == self.anchored)
        return self._scaled(u) - jnp.where(level, self.time_shift(u), 0)

    def _coefficients(self, u: Array) -> list[Array]:
        main, *others = super()._coefficients(u)
        roles, parts = self.model.roles, list(self.parts.values())[1:]
        if _absorbs(roles, self.design):
            level = -matmul(self.scalings[0].centre, main)
            shares = zip(others, roles.parameters, parts, roles.absorbing, strict=True)
            others = [
                own + jnp.where(part.anchors, power * level, 0)
                if parameter.log
                else own * jnp.exp(power * level)
                for own, parameter, part, power in shares
            ]
        if not self._roots.any():
            return [main, *others]
        vanished = self._roots & (u**2 < 10 * jnp.finfo(u.dtype).eps)
        return self.split(jnp.where(vanished, -jnp.inf, jnp.concatenate([main, *others])))

    def params(self, u: Array) -> Any:
        return super().params(u) | self.fixed

    def _matrices(self, design: Design) -> list[Array]:
        pairs = zip(design.parts.values(), self.scalings, strict=True)
        return [scaling.standardise(part.matrix(self.size.dtype)) for part, scaling in pairs]

    def _predictors(self, design: Design, matrices: list[Array], linear: Array) -> list[Array]:
        shares = zip(design.parts.values(), matrices, self.split(linear), strict=True)
        return [part.predictor(matrix, own, self.cache is not None) for part, matrix, own in shares]

    def cached(self) -> "Regression":
        exact = self
        if self._blocks.thins:  # Priors are stated at the means of all rows, not of a subsample.
            exact = Regression.of(self.model, self.design, self.y, self.weights, self.fixed, True)
        cache = exact._matrices(self.design), Bounds.of(self.y)
        return replace(exact, status=self.status, cache=cache)

    def contributions(self, u: Array) -> Array:
        matrices, bounds = self.cache or (self._matrices(self.design), Bounds.of(self.y))
        predictors = self._predictors(self.design, matrices, self._linear(u))
        values = self.model.row_log_likelihood(self.design, predictors, bounds, self._knots)
        if self.cache is not None and self.fixed:  # A posterior holds only distributions.
            proper = self.model.proper(self.design, predictors, self._knots)  # type: ignore[attr-defined]
            values = jnp.where(proper, values, -jnp.inf)
        return weigh(values, self.weights)

    def _rows(self, linear: Array, take: Take, weights: Array) -> Rows:
        design, bounds = self.design.take(take), Bounds.of(take(self.y))
        matrices, parts = self._matrices(design), list(design.parts.values())
        groups: list[tuple[int, Array | None]] = []
        for a, (part, matrix) in enumerate(zip(parts, matrices, strict=True)):
            groups += [(a, None)] * (part.intercept is True)
            groups += [(a, part.spread(matrix))] * (part.width > 0)
        predictors = self._predictors(design, matrices, linear)
        if reverse := self.model.roles.reverse:  # It would sum the rows of each pattern.
            predictors = [part.spread(p) for part, p in zip(parts, predictors, strict=True)]
            design = design.without_patterns()

        def function(at: list[Array]) -> Array:
            return self.model.row_log_likelihood(design, at, bounds, self._knots)

        return Rows(function, predictors, groups, weights, reverse)

    def derivatives(self, u: Array, thin: Any = None) -> tuple[Array, Array, Array]:
        linear = self._linear(u)
        value, gradient, hessian = assemble(
            self._blocks.sum(lambda *block: self._rows(linear, *block).totals(), self.weights, thin)
        )
        if linear is not u:
            jacobian = jax.jacfwd(self._linear)(u)
            bend = jax.hessian(lambda u, slope=gradient: matmul(slope, self._linear(u)))(u)
            hessian = matmul(jacobian.T, matmul(hessian, jacobian)) + bend
            gradient = matmul(gradient, jacobian)
        return -value, -gradient, -hessian

    def scores(self, u: Array, cluster: Clusters | None = None) -> Array:
        linear = self._linear(u)
        scores = by_cluster(self._rows(linear, lambda tree: tree, self.weights).scores(), cluster)
        return scores if linear is u else matmul(scores, jax.jacfwd(self._linear)(u))

    def head_start(self) -> HeadStart | None:
        return HeadStart.at(self.start) if self._blocks.thins else None


def _absorbs(roles: Roles, design: Design) -> bool:
    """Whether the main columns can be centred although they have no intercept."""
    pairs = zip(roles.absorbing, list(design.parts.values())[1:], strict=False)
    return bool(roles.absorbing) and all(part.anchors.any() for power, part in pairs if power)
