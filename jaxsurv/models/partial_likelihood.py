"""The objective of the Cox model."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.inference.chord import EXACT, SUBSAMPLE, Chord
from jaxsurv.inference.objective import Clusters, by_cluster, data_status
from jaxsurv.models.design import Design
from jaxsurv.models.linear import Linear
from jaxsurv.models.scaling import Scaling, column_moments
from jaxsurv.nonparametric.information import information
from jaxsurv.nonparametric.partial import Partial, weighted_risk
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.batching import on_cpu
from jaxsurv.numerics.blocks import Take
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.segments import chosen, rows_at

#: A large fit starts on every tenth row.
THINNING = 10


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
    #: The totals of the standardised columns and of the offsets, over the events.
    observed: Any = None
    few: "PartialLikelihood | None" = None
    cache: Array | None = None

    @classmethod
    def of(
        cls, design: Design, y: Ranked, weights: Array, ridge: float, exact: bool = False
    ) -> "PartialLikelihood":
        design, y, weights = jax.tree.map(jnp.asarray, (design, y, weights))

        def outcomes(take: Take, offset: Any) -> list[Array]:
            died = take(y.sets.died).astype(weights.dtype)
            return [died, jnp.broadcast_to(offset, died.shape).astype(died.dtype)]

        # The penalty is on the standardised columns, which must then be exact and differentiable.
        fixed = (design, weights) if ridge else jax.lax.stop_gradient((design, weights))
        (mean,), (variance,), (_, offset), level = column_moments(
            *fixed, exact or ridge > 0, outcomes
        )
        scaling = Scaling.of(design, mean, variance)._replace(centre=mean)
        deaths = y.sets.deaths(weights)
        events = jax.lax.stop_gradient(deaths.sum())
        valid = y.valid & jnp.all(weights >= 0) & jnp.isfinite(offset + variance.sum())
        rest = [scaling], level + offset, jnp.zeros_like(mean), events, data_status(valid, events)
        whole = cls(ridge, design, y.sets, weights, deaths, *rest)._with_events()
        if y.few is None:
            return whole
        design, weights = design.take(lambda a: a[::THINNING]), weights[::THINNING] * THINNING
        few = cls(ridge, design, y.few, weights, y.few.deaths(weights), *rest)
        return replace(whole, few=few._with_events())

    def head_start(self) -> Chord | None:
        return None if self.few is None else Chord.at(self.start)

    def _matrix(self, design: Design) -> Array:
        return design.spread(self.scalings[0].standardise(design.matrix(self.start.dtype)))

    def _columns(self) -> Array:
        return self.design.spread(self.design.matrix(self.start.dtype))

    def _log_risk(self, u: Array) -> Array:
        scaling = self.scalings[0]
        slopes = u / scaling.scale
        if self.cache is not None:
            log_risk = matmul(u, self.cache)
        else:  # The columns are near their origin, so centring afterwards loses few digits.
            log_risk = matmul(self._columns().T, slopes) - matmul(scaling.centre, slopes)
        return log_risk if self.design.offset is None else log_risk + self._offset()

    def _offset(self) -> Array:
        return self.design.spread(self.design.offset.astype(self.start.dtype) - self.level)

    def _weighted_sum(self, weights: Array) -> Array:
        """Of the rows' standardised columns."""
        scaling = self.scalings[0]
        return (matmul(weights, self._columns().T) - scaling.centre * weights.sum()) / scaling.scale

    def _with_events(self) -> "PartialLikelihood":
        events = chosen(self.sets.died, self.weights, 0)
        offsets = 0 if self.design.offset is None else matmul(events, self._offset())
        return replace(self, observed=(self._weighted_sum(events), offsets))

    def _at(self, u: Array) -> tuple[Partial, Array]:
        """The risks, and the log-likelihood."""
        at = Partial(
            self.sets, self.weights, weighted_risk(self.weights, self._log_risk(u)), self.deaths
        )
        return at, at.log_likelihood(matmul(self.observed[0], u) + self.observed[1])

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
        return self.penalty(u) - self._at(u)[1]

    def contributions(self, u: Array) -> Array:
        at, _ = self._at(u)
        return at.events * (self._log_risk(u) - self.sets.at_event(jnp.log(at.total)))

    def derivatives(self, u: Array, thin: Any = None) -> tuple[Array, Array, Array]:
        if thin is None or self.few is None:
            value, gradient, hessian = self.sets.shortly(
                lambda sets: replace(self, sets=sets)._unpenalised(u)
            )
        else:
            value, gradient, hessian = jax.lax.cond(
                thin == SUBSAMPLE,
                self.few._unpenalised,
                lambda u: self._unpenalised(u, thin == EXACT),
                u,
            )
        if self.ridge:
            gradient += self._stiffness * u
            hessian += self._stiffness * jnp.eye(len(u), dtype=u.dtype)
        return value + self.penalty(u), gradient, hessian

    def _unpenalised(self, u: Array, curved: Any = None) -> tuple[Array, Array, Array]:
        at, log_likelihood = self._at(u)
        hazards = self.sets.so_far(at.hazard)
        excess = at.risk * self.sets.between(hazards) - at.events

        def covariates(rows: Array) -> Array:
            return self._matrix(self.design.take(lambda a: rows_at(a, rows))).T

        def curvature() -> tuple[Array, Array]:
            return information(at, sum(hazards[1:], hazards[0]), covariates)

        def skipped() -> tuple[Array, Array]:
            return jnp.eye(len(u), dtype=u.dtype), jnp.zeros_like(u)

        gradient = self._weighted_sum(excess)
        hessian, noise = curvature() if curved is None else jax.lax.cond(curved, curvature, skipped)
        # What is left of a covariate that is constant within every risk set is rounding error.
        varies = ~(jnp.diagonal(hessian) <= noise)
        hessian = jnp.where(jnp.outer(varies, varies), hessian, 0)
        return -log_likelihood, jnp.where(varies, gradient, 0), hessian

    def scores(self, u: Array, cluster: Clusters | None = None) -> Array:
        (at, _), rows, scaling = self._at(u), self._columns().T, self.scalings[0]
        residuals = at.residuals()

        def column(j: Array) -> Array:
            z = (rows[:, j] - scaling.centre[j]) / scaling.scale[j]
            return by_cluster(residuals * z - at.martingale_sums(at.means(z)), cluster)

        # A CPU is fastest on one column at a time, which needs no more memory either.
        return jax.lax.map(column, jnp.arange(len(u)), batch_size=None if on_cpu() else len(u)).T
