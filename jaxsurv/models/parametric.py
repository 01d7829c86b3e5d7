"""Parametric survival regression."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurv.distributions.base import Distribution
from jaxsurv.distributions.effects import Accelerated, Proportional
from jaxsurv.distributions.likelihood import Bounds, log_likelihood
from jaxsurv.distributions.power_law import PowerLaw
from jaxsurv.models.design import Design, Params
from jaxsurv.models.regression import Regression
from jaxsurv.numerics.precision import cast, float_type, keeps_float64
from jaxsurv.outcome import Surv

_EFFECTS = {"aft": "time ratio", "ph": "hazard ratio", "mean": "ratio of mean lifetimes"}


@dataclass(frozen=True)
class Parametric:
    """A family of distributions whose parameters follow linear predictors.

    The parameters are a dict: `"intercept"`, `"coef"`, a `"simplex[j]"` for each monotonic column
    j, and the same again for the logarithm of each ancillary parameter (`"shape:intercept"`).

    Args:
        family: For example `js.Weibull`.
        form: What the main predictor is. `"aft"`: the log time scale, as in R's `survreg`.
            `"ph"`: the log hazard multiplier, so a Weibull has H(t) = exp(predictor) * t ** shape.
            `"mean"`: the log mean lifetime, as in brms.
    """

    family: type[Distribution]
    form: Literal["aft", "ph", "mean"] = "aft"

    def __post_init__(self) -> None:
        if not (isinstance(self.family, type) and issubclass(self.family, Distribution)):
            raise TypeError(f"`family` must be a class such as js.Weibull, got {self.family!r}.")
        if self.form not in _EFFECTS:
            raise ValueError(f"`form` must be one of {list(_EFFECTS)}, got {self.form!r}.")

    def __repr__(self) -> str:
        return f"Parametric({self.family.__name__}, form={self.form!r})"

    @property
    def effect(self) -> str:
        """What exp(coefficient) is."""
        return _EFFECTS[self.form]

    @property
    def risk_sign(self) -> int:
        """1 if a higher predictor means a higher risk, or -1 if it means a lower one."""
        return 1 if self.form == "ph" else -1

    @keeps_float64
    def start(self, x: Any, y: Surv, weights: Any = None) -> "OrderedDict[str, Array]":
        """The parameters of a constant hazard that gives the observed number of events."""
        dtype = float_type(x, y)
        weights = jnp.asarray(np.ones(len(y)) if weights is None else weights, dtype)
        objective = self.objective(self.design(x, len(y)), cast(y, dtype), weights)
        return objective.params(objective.start)

    @keeps_float64
    def log_likelihood(self, params: Params, x: Any, y: Surv) -> Float[Array, " rows"]:
        """Each row's log-likelihood, for `numpyro.factor` or any other use."""
        design, dtype = self.design(x, len(y)), float_type(params, x, y)
        bounds = Bounds.of(cast(y, dtype))
        return self.row_log_likelihood(design, design.predictors(params, dtype), bounds)

    @keeps_float64
    def distribution(self, params: Params, x: Any) -> Distribution:
        """Each row's lifetime distribution."""
        design = self.design(x)
        return self.law(design, design.predictors(params, float_type(params, x)))

    def design(self, x: Any, rows: int | None = None) -> Design:
        """`x` as a design with a part for every ancillary parameter, checked for shape."""
        design = Design.of(x)
        if unknown := set(design.ancillary) - set(self.family.ancillary):
            raise ValueError(
                f"{self.family.__name__} has no ancillary parameter {sorted(unknown)}; "
                f"it has {list(self.family.ancillary) or 'none'}."
            )
        if design.strata is not None:
            raise ValueError("Only js.Cox takes `strata`. Use a factor in each predictor instead.")
        rows = len(design) if rows is None else rows
        for prefix, part in design.parts.items():
            if part.x.ndim != 2 or not (len(part) == rows or (prefix and part.constant)):
                raise ValueError(
                    f"The {prefix.replace(':', ' ')}covariates need one row for each of {rows} "
                    f"outcomes, got shape {part.x.shape}."
                )
        one_row, given = np.zeros((1, 0), bool), {}
        for name in self.family.ancillary:
            part = design.ancillary[name] if name in design.ancillary else Design(one_row)
            given[name] = part.replace(x=one_row, rows=None) if part.constant else part
        return design.replace(ancillary=given)

    def objective(self, x: Design, y: Surv, weights: Array) -> Regression:
        """The likelihood in standardised coordinates, with fast derivatives."""
        return Regression.of(self, x, y, weights)

    def _standard(self, ancillary: Sequence[Array]) -> Distribution:
        """The family at unit time scale, from predictors in the alphabetical order of designs."""
        named = dict(zip(sorted(self.family.ancillary), ancillary, strict=True))
        return self.family.standard(*(named[name] for name in self.family.ancillary))

    def _moved(self, design: Design, predictors: Sequence[Array]) -> Accelerated | Proportional:
        parts = list(design.parts.values())
        main, *ancillary = (part.spread(p) for part, p in zip(parts, predictors, strict=True))
        baseline = self._standard(ancillary)
        if self.form == "mean" and len(ancillary) == 1:
            main -= parts[1].spread(self._standard(predictors[1:]).log_mean())  # Once a pattern.
        elif self.form == "mean":
            main -= baseline.log_mean()
        return (Proportional if self.form == "ph" else Accelerated)(baseline, main)

    def row_log_likelihood(
        self, design: Design, predictors: Sequence[Array], bounds: Bounds
    ) -> Float[Array, " rows"]:
        """Each row's log-likelihood from its predictors."""
        law = self._moved(design, predictors)
        return log_likelihood(law, bounds, self.family.has_events_at_zero)

    def law(self, design: Design, predictors: Sequence[Array]) -> Distribution:
        """Each row's distribution from its predictors, within the family where that is closed."""
        return self._moved(design, predictors).simplified()

    def shift(self, law: Distribution, change: Array) -> Distribution:
        """A row's distribution after `change` is added to its main predictor.

        It is proportional wherever it can be, so that rows and times are evaluated separately.
        """
        if self.form == "ph":
            return Proportional(law, change)
        if isinstance(law, PowerLaw):
            return Proportional(law, -law.power * change)
        return Accelerated(law, change)

    def time_effect(self, ancillary: Sequence[Array]) -> Any:
        """How much the main predictor falls for the same curve if all times grow e-fold."""
        baseline = self._standard(ancillary)
        return baseline.power if self.form == "ph" and isinstance(baseline, PowerLaw) else None
