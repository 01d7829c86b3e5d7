"""Cox's proportional-hazards model."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.steps import Baseline, Steps
from jaxsurv.models.design import Design, Params
from jaxsurv.models.partial_likelihood import THINNING, PartialLikelihood, Ranked
from jaxsurv.nonparametric.partial import Partial, weighted_risk
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.precision import as_array, cast, float_type, keeps_float64, matmul
from jaxsurv.numerics.segments import library, running_sum
from jaxsurv.outcome import Surv

_MANY_ROWS, _NEAR = 20_000, 30


@dataclass(frozen=True)
class Cox:
    """h(t | x) = h0(t) exp(x'b), fitted by partial likelihood. The parameters are `"coef"`.

    Rows may come in any order. Strata, offsets and monotonic effects go in a `js.Design`.

    Args:
        ties: The rule for events at one time, in the likelihood, the baseline and the residuals.
        ridge: Half of this, times the sum of the squared coefficients of standardised covariates,
            is taken off the log-likelihood. It is `theta` in R's `ridge()`.
    """

    ties: Literal["efron", "breslow"] = "efron"
    ridge: float = 0.0

    effect: ClassVar[str] = "hazard ratio"
    risk_sign: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.ties not in ("efron", "breslow"):
            raise ValueError(f"`ties` must be 'efron' or 'breslow', got {self.ties!r}.")
        if not 0 <= self.ridge < math.inf:
            raise ValueError(f"`ridge` must be a finite number from 0, got {self.ridge!r}.")

    def __repr__(self) -> str:
        return f"Cox(ties={self.ties!r}{f', ridge={self.ridge:g}' if self.ridge else ''})"

    @property
    def efron(self) -> bool:
        return self.ties == "efron"

    def design(self, x: Any, rows: int | None = None) -> Design:
        """`x` as a design without an intercept, checked for shape."""
        return Design.single(x, rows, "A Cox model").replace(intercept=False)

    @keeps_float64
    def baseline(self, params: Params, x: Any, y: Surv, weights: Any = None) -> Baseline:
        """The cumulative hazard of each stratum, from the rows that `params` were fitted to."""
        design, dtype = self.design(x, len(y)), float_type(params, x, y)
        weights = as_array(np.ones(len(y)) if weights is None else weights).astype(dtype)
        sets = self.risk_sets(cast(y, dtype), design.strata, weights)
        predictor = design.spread(design.predictors(params, dtype)[0])
        level = matmul(weights, jnp.where(weights > 0, predictor, 0)) / weights.sum()
        hazard = Partial(sets, weights, weighted_risk(weights, predictor - level)).hazard
        return Baseline(sets.time, sets.stratum, running_sum(hazard, sets.stratum), level)

    @keeps_float64
    def distribution(self, params: Params, x: Any, baseline: Baseline) -> Steps:
        """Each row's distribution, a step function."""
        design = self.design(x)
        predictor = design.spread(design.predictors(params, float_type(params, x))[0])
        return baseline.distribution(predictor, design.strata)

    def risk_sets(self, y: Surv, strata: Any, weights: Any) -> RiskSets:
        """The risk sets, under this model's rule for ties."""
        return RiskSets.of(y, strata, weights, self.efron)

    def arrange(
        self, x: Design, y: Surv, weights: Any, cluster: Any
    ) -> tuple["Cox", Design, Ranked]:
        """Rank the outcomes, once for a whole fit."""
        sets, few = self.risk_sets(y, x.strata, weights), None
        xp = library(sets)
        if xp is np and len(y) >= max(_MANY_ROWS, 1000 * x.size):
            few = self.risk_sets(*jax.tree.map(lambda a: a[::THINNING], (y, x.strata, weights)))
        if xp is np:
            sets, few = sets.for_fitting(), few and few.for_fitting()
        return self, _near_origin(x, weights), Ranked(sets, few, ~xp.isnan(y.lower).any())

    def objective(self, x: Design, y: Ranked, weights: Array) -> PartialLikelihood:
        """The partial likelihood in standardised coordinates."""
        if not x.width:
            raise ValueError("A Cox model needs a covariate. Without any, use js.KaplanMeier().")
        return PartialLikelihood.of(x, y, weights, self.ridge)


def _near_origin(design: Design, weights: Any) -> Design:
    """Shift columns that are far from 0, as a calendar year is. It changes no coefficient."""
    x, plain = design.x, ~np.isin(np.arange(design.width), list(dict(design.monotonic)))
    if library(x, weights) is np:  # Most data need no copy.
        sample = x[:: max(1, len(x) // 1000)].astype(float)
        with np.errstate(invalid="ignore"):
            if np.all(np.abs(sample.mean(axis=0)) <= _NEAR * sample.std(axis=0)):
                return design
    row = weights.argmax() if design.rows is None else 0
    shift = library(x, weights).asarray(x)[row] * plain.astype(weights.dtype)
    with np.errstate(invalid="ignore"):
        return design.replace(x=x.astype(weights.dtype) - shift[None])
