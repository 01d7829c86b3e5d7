"""The product-limit estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsurv.distributions.steps import Baseline, Steps
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.precision import as_array, cast, float_type, keeps_float64
from jaxsurv.numerics.segments import library, per_row, running_sum
from jaxsurv.outcome import Surv


@dataclass(frozen=True)
class KaplanMeier:
    """One survival curve for each group, with no model. Give it to `js.fit`."""

    @keeps_float64
    def distribution(self, y: Surv, weights: Any = None) -> Steps:
        """The curve of some rows, from arrays. Works under `jit` and `vmap`."""
        dtype = float_type(y)
        weights = as_array(np.ones(len(y)) if weights is None else weights).astype(dtype)
        sets = RiskSets.of(cast(y, dtype), None, weights)
        total = running_sum(rises(sets, weights))
        invalid = library(total).isnan(y.lower).any() | (weights < 0).any()
        return Baseline(sets.time, None, total).distribution(
            library(total).where(invalid, np.nan, 0)
        )


def product_limit(deaths: Any, survivors: Any) -> Any:
    """The rise of -log S at each time, from the weights of those who die and who outlive it."""
    xp = library(deaths, survivors)
    some = survivors > deaths * np.finfo(deaths.dtype).eps
    return xp.where(some | (deaths == 0), xp.log1p(deaths / xp.where(some, survivors, 1)), np.inf)


def rises(sets: RiskSets, weights: Any) -> Any:
    """The rise of -log S at each point. The shares of tied events multiply out exactly."""
    xp = library(sets, weights)
    deaths = xp.where(per_row(sets.dead, weights), xp.asarray(weights)[sets.row], 0)
    return product_limit(deaths, sets.after(sets.sums(weights), xp.arange(len(deaths))))
