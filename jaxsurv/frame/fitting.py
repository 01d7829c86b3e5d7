"""A maximum-likelihood fit to a table."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from jaxsurv.frame.fitted import Fitted
from jaxsurv.frame.likelihoods import refuse_pseudo_likelihood
from jaxsurv.frame.records import Job
from jaxsurv.frame.report import wald_table
from jaxsurv.frame.uncertainty import Parameters, normal_quantile
from jaxsurv.frame.wald import wald_test
from jaxsurv.inference.data import are_counts
from jaxsurv.inference.maximize import Result
from jaxsurv.inference.status import FitError, Status
from jaxsurv.messages import listing
from jaxsurv.models.cox import Cox


class Fit(Fitted):
    """A maximum-likelihood fit; see `fit`."""

    def __init__(self, job: Job, result: Result) -> None:
        super().__init__(job)
        #: The fit at the array level.
        self.result = result
        #: How the fit ended.
        self.status = Status(int(result.status))
        #: Whether a finite, unique optimum was reached.
        self.converged = self.status is Status.CONVERGED
        #: Summed over the rows, constants included, without any penalty.
        self.log_likelihood = float(result.log_likelihood)

    @property
    def _errors(self) -> Result:
        """A result that has the standard errors."""
        return self.result

    def _covariance(self) -> Any:
        return self.covariance.to_numpy()

    @property
    def coef(self) -> pd.Series:
        """The estimates, by term."""
        return pd.Series(self._specification.flatten(self.result.params), self._terms, name="coef")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance behind all standard errors: the sandwich where that applies."""
        return self._by_terms(self._errors.covariance)

    @property
    def model_covariance(self) -> pd.DataFrame:
        """The inverse of the observed information."""
        return self._by_terms(self._errors.model_covariance)

    def _by_terms(self, matrix: Any) -> pd.DataFrame:
        """Knots come last among the parameters, and are not estimated."""
        terms = self._terms
        return pd.DataFrame(matrix[: len(terms), : len(terms)], terms, terms)

    @property
    def degrees_of_freedom(self) -> int:
        """The number of free parameters, counting any that are held at a bound."""
        predictors = self._specification.predictors.values()
        return len(self._terms) - sum(len(predictor.monotonic) for predictor in predictors)

    @property
    def aic(self) -> float:
        """Akaike's criterion, -2 log L + 2 k. Lower is better."""
        refuse_pseudo_likelihood(self, "AIC")
        return 2 * (self.degrees_of_freedom - self.log_likelihood)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, -2 log L + k log n. As in R, n counts rows, or for Cox events."""
        refuse_pseudo_likelihood(self, "BIC")
        return self.degrees_of_freedom * float(np.log(self._size_for_bic)) - 2 * self.log_likelihood

    @functools.cached_property
    def _size_for_bic(self) -> float:
        counted = self._job.problem.y.event | (not isinstance(self._specification.model, Cox))
        return float(self._weights[counted].sum())

    @functools.cached_property
    def _fractional(self) -> bool:
        """Whether the weights are sampling weights."""
        return bool(self._job.robust and not are_counts(self._weights))

    @property
    def _has_estimates(self) -> bool:  # type: ignore[override]
        return self.converged

    wald_test = wald_test

    @property
    def _vanishing(self) -> list[str]:
        """The parameters that may be estimated as 0."""
        ancillary = getattr(self._specification.model, "ancillary", {})
        return [name for name, parameter in ancillary.items() if parameter.vanishes]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Estimates with Wald tests and intervals.

        Simplex weights have no test, and their intervals are formed on the logit scale. A weight
        at 0 or 1 is held there, and has no standard error.
        """
        estimate = self.coef.to_numpy()
        weight = np.array([parameter.is_weight for parameter in self._specification.parameters])
        error = self._specification.flatten(self._errors.std_error)
        error = np.where(weight & ((estimate == 0) | (estimate == 1)), np.nan, error)
        table = wald_table(self.coef, np.where(np.isinf(estimate), np.nan, error), level)
        if weight.any():
            reach = np.array([[-1], [1]]) * normal_quantile(level) * error
            with np.errstate(all="ignore"):
                shares = expit(logit(estimate) + reach / (estimate * (1 - estimate)))
            table.loc[weight, ["statistic", "p_value"]] = np.nan
            table.loc[weight, ["conf_low", "conf_high"]] = shares.T[weight].astype(estimate.dtype)
        return table

    def _parameters(self) -> Parameters:
        if not self.converged:
            raise FitError(f"This fit cannot predict. {self._failure()}", self.status)
        return Parameters.point(self.result.params, self._covariance, len(self._terms))

    def _failure(self) -> str:
        flagged = self._specification.flatten(self.result.culprit)
        blamed = [p for p, bad in zip(self._specification.parameters, flagged, strict=True) if bad]
        names = [p.column or p.name for p in blamed if p.term and not p.is_weight] or [
            p.name for p in blamed
        ]
        message = self.status.explanation
        if names:
            message += f" The terms involved are {listing(dict.fromkeys(names))}."
        if self.status is Status.NOT_UNIQUE and any(p.is_weight for p in blamed):
            message += " If mo() is of whole numbers that skip a value, list its `levels`."
        if self.status >= Status.NOT_UNIQUE and self.events <= len(self._terms):
            sizes = f"rows: {self.rows}, events: {self.events}, parameters: {len(self._terms)}"
            return f"The data are too few for this model ({sizes}). {message}"
        explained = self.status < Status.NOT_CONVERGED and any(
            p.term and not p.prefix for p in blamed
        )
        if self._is_parametric and self.status >= Status.NOT_UNIQUE and not explained:
            message = f"{message} {self._specification.model.recipe.advice}".strip()
        return message

    def _description(self) -> list[str]:
        if not self.converged:
            return [f"The fit failed. {self._failure()}"]
        robust = not np.array_equal(self._errors.covariance, self._errors.model_covariance)
        errors = "sandwich" if robust else "model-based"
        held = [
            f"{name} is 0, its lowest value. It is held there, and has no standard error."
            for name in self._vanishing
            if self.coef.get(f"{name}:Intercept") == -np.inf
        ]
        fit = f"Log-likelihood {self.log_likelihood:.2f}; {errors} standard errors; 95% intervals"
        return [fit, *held]
