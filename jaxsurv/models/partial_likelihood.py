"""The objective of the Cox model."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.inference.objective import data_status
from jaxsurv.models.design import Design
from jaxsurv.models.linear import Linear
from jaxsurv.models.scaling import Scaling, column_moments
from jaxsurv.nonparametric.information import information
from jaxsurv.nonparametric.partial import Partial
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.blocks import Blocks, Take
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.segments import rows_at

#: A large fit starts on every tenth row.
THINNING = 10
_FEW_COLUMNS = 32


class Ranked(NamedTuple):
    """Outcomes as a partial likelihood sees them."""

    sets: RiskSets
    #: The same for the subsample, if there is one.
    few: RiskSets | None
    valid: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PartialLikelihood(Linear):
    """Minus the log partial likelihood, plus a ridge penalty."""

    ridge: float = field(metadata={"static": True})
    design: Design
    sets: RiskSets
    weights: Array
    deaths: Array
    scalings: list[Scaling]
    #: The mean offset, which is taken off so that no risk overflows.
    level: Array
    start: Array
    size: Array
    status: Array
    few: "PartialLikelihood | None" = None
    cache: Array | None = None

    @classmethod
    def of(
        cls, design: Design, y: Ranked, weights: Array, ridge: float, exact: bool = False
    ) -> "PartialLikelihood":
        design, y, weights = jax.tree.map(jnp.asarray, (design, y, weights))
        died = y.sets.died.astype(weights.dtype)
        # The penalty is on the standardised columns, which must then be exact and differentiable.
        fixed = (design, weights) if ridge else jax.lax.stop_gradient((design, weights))
        (mean,), (variance,), (_, offset), level = column_moments(
            *fixed, exact or ridge > 0, lambda take, offset: [take(died), take(died) * 0 + offset]
        )
        scaling = Scaling.of(design, mean, variance)._replace(centre=mean)
        events = jax.lax.stop_gradient(matmul(weights, died))
        valid = y.valid & jnp.all(weights >= 0) & jnp.isfinite(offset + variance.sum())
        rest = [scaling], level + offset, jnp.zeros_like(mean), events, data_status(valid, events)

        def on(design: Design, sets: RiskSets, weights: Array) -> PartialLikelihood:
            return cls(ridge, design, sets, weights, sets.deaths(weights), *rest)

        whole = on(design, y.sets, weights)
        if y.few is None:
            return whole
        few = on(design.take(lambda a: a[::THINNING]), y.few, weights[::THINNING] * THINNING)
        return replace(whole, few=few)

    @property
    def thins(self) -> bool:
        return self.few is not None

    def _matrix(self, design: Design) -> Array:
        return design.spread(self.scalings[0].standardise(design.matrix(self.start.dtype)))

    def _at(self, u: Array) -> Partial:
        design, scaling = self.design, self.scalings[0]
        if self.cache is not None:
            log_risk = matmul(u, self.cache)
        else:
            log_risk = design.spread(_centred_product(design.matrix(u.dtype), scaling, u))
        if design.offset is not None:
            log_risk += design.spread(design.offset.astype(u.dtype) - self.level)
        return Partial.of(self.sets, self.weights, log_risk, self.deaths)

    def overflows(self, u: Array) -> Array:
        # A covariate that orders the events perfectly spreads the risks beyond any float.
        return jnp.abs(u).max() > math.log(jnp.finfo(u.dtype).max) / 8

    def cached(self) -> "PartialLikelihood":
        if self.ridge:
            raise ValueError("A posterior takes `priors` instead of Cox(ridge=).")
        exact = PartialLikelihood.of(
            self.design, Ranked(self.sets, None, True), self.weights, 0, True
        )
        return replace(exact, status=self.status, cache=exact._matrix(self.design))

    @property
    def _stiffness(self) -> Any:
        """The penalty's curvature. As in R, it takes variances with the divisor n - 1."""
        rows = jnp.sum(self.weights > 0).astype(self.start.dtype)
        return self.ridge * rows / (rows - 1)

    def penalty(self, u: Array) -> Any:
        return self._stiffness * matmul(u, u) / 2 if self.ridge else 0

    def loss(self, u: Array) -> Array:
        return self.penalty(u) - self._at(u).log_likelihood()

    def contributions(self, u: Array) -> Array:
        at = self._at(u)
        return at.events * (at.log_risk - self.sets.at_event(jnp.log(at.total)))

    def derivatives(self, u: Array, thin: Any = None) -> tuple[Array, Array, Array]:
        if thin is None or self.few is None:
            value, gradient, hessian = self._unpenalised(u)
        else:
            value, gradient, hessian = jax.lax.cond(
                thin, self.few._unpenalised, self._unpenalised, u
            )
        if self.ridge:
            gradient += self._stiffness * u
            hessian += self._stiffness * jnp.eye(len(u), dtype=u.dtype)
        return value + self.penalty(u), gradient, hessian

    def _unpenalised(self, u: Array) -> tuple[Array, Array, Array]:
        at = self._at(u)
        hazards = self.sets.so_far(at.hazard)
        excess = at.risk * self.sets.between(hazards) - at.events

        def summand(take: Take, weights: Array) -> Array:
            return matmul(self._matrix(self.design.take(take)), weights)

        def covariates(rows: Array) -> Array:
            return self._matrix(self.design.take(lambda a: rows_at(a, rows))).T

        gradient = Blocks.of(len(excess), len(u)).sum(summand, excess)
        hessian, noise = information(at, sum(hazards[1:], hazards[0]), covariates)
        # What is left of a covariate that is constant within every risk set is rounding error.
        varies = ~(jnp.diagonal(hessian) <= noise)
        hessian = jnp.where(jnp.outer(varies, varies), hessian, 0)
        return -at.log_likelihood(), jnp.where(varies, gradient, 0), hessian

    def scores(self, u: Array) -> Array:
        at, z = self._at(u), self._matrix(self.design).T
        return at.scores(z, at.means(z))


def _centred_product(matrix: Array, scaling: Scaling, u: Array) -> Array:
    """For a few columns, a sum that XLA fuses with the centring, so that no copy is made."""
    if len(u) > _FEW_COLUMNS:
        return matmul(scaling.standardise(matrix).T, u)
    slopes = u / scaling.scale
    return sum((matrix.T[:, j] - scaling.centre[j]) * slopes[j] for j in range(len(u)))  # type: ignore[return-value]
