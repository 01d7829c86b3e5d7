"""Logistic regression for the risk of an event within a horizon."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution, family, verb
from jaxsurv.distributions.likelihood import Bounds
from jaxsurv.inference.objective import Records
from jaxsurv.models.design import Design, Params
from jaxsurv.models.origins import Roles
from jaxsurv.models.regression import Regression
from jaxsurv.nonparametric.censoring import Censoring, just_before
from jaxsurv.numerics.precision import float_type, keeps_float64
from jaxsurv.numerics.segments import group_minima, group_sums, library, rows_at
from jaxsurv.outcome import Surv, tolerance


@family
class AtHorizon(Distribution):
    """A lifetime of which only the risk by one time is known. Everything else is NaN."""

    log_odds: Any
    horizon: float = field(metadata={"static": True})

    @verb
    def log_hazard(self, time: Any) -> Array:
        return self.cumulative_hazard(time) * jnp.nan

    @verb
    def cumulative_hazard(self, time: Any) -> Array:
        known = jnp.abs(time - self.horizon) <= tolerance(time.dtype) * self.horizon
        return jnp.where(known, jax.nn.softplus(self.log_odds), jnp.nan)


@dataclass(frozen=True)
class Logistic:
    """logit P(T <= horizon | x) = intercept + x'b, with inverse-probability-of-censoring weights.

    The weights come from the Kaplan-Meier curve G of the censoring times, so censoring must not
    depend on the covariates. Standard errors are the sandwich, with the weights taken as known.

    Args:
        horizon: A time. `js.fit` and `js.sample` also take several, and fit each.
        conditional: Whether a visit at time s has the weight G(s) / G, or 1 / G.
        left_limit: Whether an event is weighted by G just before it, with deaths before
            censorings. R's partlyconditional package has both options False.
    """

    horizon: Any
    conditional: bool = True
    left_limit: bool = True

    effect: ClassVar[str] = "odds ratio"
    risk_sign: ClassVar[int] = 1

    def __post_init__(self) -> None:
        given = np.asarray(self.horizon)
        values = given.ravel().tolist() if given.dtype.kind in "iuf" and given.ndim < 2 else []
        if not (0 < len(values) == len({*values}) and all(0 < h < math.inf for h in values)):
            raise ValueError(
                f"`horizon` is a positive time or a list of distinct ones, got {self.horizon!r}."
            )
        object.__setattr__(self, "horizon", tuple(values) if given.ndim else values[0])

    def __repr__(self) -> str:
        options = [f", {name}=False" for name, value in vars(self).items() if value is False]
        return f"Logistic(horizon={self.horizon}{''.join(options)})"

    def records(self, x: Any, y: Surv, weights: Any, cluster: Any) -> Records:
        """Each row's status at the horizon, weighted for censoring."""
        if y.entry is not None:
            raise ValueError("js.Logistic cannot allow for delayed entry. Use js.Cox.")
        xp = library(y, weights)
        weights = xp.ones_like(y.lower) if weights is None else weights.astype(y.lower.dtype)
        return self._weighted(x, y, weights, cluster, xp.zeros_like(y.lower), y, weights)

    def visit_records(self, records: Records, y: Surv, subject: Any, time: Any) -> Records:
        """The same from each visit on. Each subject counts once in G, from its first visit."""
        weights, rows = records.weights, len(y)
        xp = library(y, weights, subject, time)
        counts = rows_at(group_sums((weights > 0).astype(weights.dtype), subject, rows), subject)
        first = rows_at(group_minima(xp.where(weights > 0, time, np.inf), subject, rows), subject)
        entry = xp.where(weights > 0, xp.maximum(first, 0), 0)
        follow_up = Surv.unchecked(
            y.lower, y.event, None if xp is np and not entry.any() else entry
        )
        shares = weights / xp.maximum(counts, 1)
        return self._weighted(records.x, y, weights, records.cluster, time, follow_up, shares)

    def _weighted(
        self, x: Any, y: Surv, weights: Any, cluster: Any, start: Any, cohort: Surv, shares: Any
    ) -> Records:
        if isinstance(self.horizon, tuple):
            raise ValueError("From arrays, fit one horizon at a time.")
        xp, censoring = library(y, weights, start), Censoring.of(cohort, shares, self.left_limit)
        time, end, slack = y.lower, start + self.horizon, tolerance(y.lower.dtype)
        beyond = time > end + slack * abs(end)
        case = y.event & ~beyond
        known = case | (beyond if self.left_limit else time >= end - slack * abs(end))
        total = censoring.at(xp.where(case, just_before(time) if self.left_limit else time, end))
        if self.conditional:
            total -= censoring.at(start)
        weights = xp.where(known, weights * xp.exp(total), 0)
        return Records(self.kernel, x, Surv.unchecked(time * 0 + 1, case), weights, cluster)

    def distribution(self, params: Params, x: Any) -> Distribution:
        """Each row's distribution, which knows `risk` and `survival` at the horizon only."""
        return self.kernel.distribution(params, x)

    @property
    def kernel(self) -> "Binary":
        return Binary(self.horizon)


@dataclass(frozen=True)
class Binary:
    """The likelihood behind `Logistic`, for outcomes that are events if they are cases."""

    horizon: float

    risk_sign: ClassVar[int] = 1
    roles: ClassVar[Roles] = Roles()

    def design(self, x: Any, rows: int | None = None) -> Design:
        design = Design.single(x, rows, "A logistic model")
        if design.strata is not None:
            raise ValueError("Only js.Cox takes `strata`. Use a factor instead.")
        return design

    def objective(self, x: Design, y: Surv, weights: Array) -> Regression:
        return Regression.of(self, x, y, weights)

    def row_log_likelihood(
        self, design: Design, predictors: Sequence[Array], bounds: Bounds, knots: None
    ) -> Array:
        log_odds = design.spread(predictors[0])
        return jax.nn.log_sigmoid(jnp.where(bounds.exact, log_odds, -log_odds))

    def shift(self, law: Any, change: Array) -> Distribution:
        return AtHorizon(law.log_odds + change, self.horizon)

    def predictors(self, params: Params, x: Any) -> list[Array]:
        design = self.design(x)
        return [design.spread(own) for own in design.predictors(params, float_type(params, x))]

    def from_predictors(self, params: Params, x: Any, predictors: list[Array]) -> Distribution:
        return AtHorizon(predictors[0], self.horizon)

    @keeps_float64
    def distribution(self, params: Params, x: Any) -> Distribution:
        return self.from_predictors(params, x, self.predictors(params, x))
