"""Maximum likelihood from a formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from jaxsurv.frame.fitted import FitError, Fitted
from jaxsurv.frame.specification import Problem, prepare
from jaxsurv.frame.uncertainty import Parameters, normal_quantile
from jaxsurv.inference.maximize import Result, maximize
from jaxsurv.inference.status import Status
from jaxsurv.messages import listing, warn
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.precision import precision, to_host


class Fit(Fitted):
    """A maximum-likelihood fit; see `fit`."""

    def __init__(self, problem: Problem, result: Result) -> None:
        super().__init__(problem)
        #: The fit at the array level.
        self.result = result
        self.status = Status(int(result.status))
        self.converged = self.status is Status.CONVERGED
        self.log_likelihood = float(result.log_likelihood)

    @property
    def coef(self) -> pd.Series:
        """The estimates, by term."""
        return pd.Series(self._specification.flatten(self.result.params), self._terms, name="coef")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance behind all standard errors: the sandwich where that applies."""
        return pd.DataFrame(self.result.covariance, self._terms, self._terms)

    @property
    def model_covariance(self) -> pd.DataFrame:
        """The inverse of the observed information."""
        return pd.DataFrame(self.result.model_covariance, self._terms, self._terms)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Estimates with Wald tests and intervals.

        Simplex weights have no test, and their intervals are formed on the logit scale. A weight
        at 0 or 1 is held there, and has no standard error.
        """
        estimate = self.coef.to_numpy()
        weight = np.array([parameter.is_weight for parameter in self._specification.parameters])
        error = self._specification.flatten(self.result.std_error)
        error = np.where(weight & ((estimate == 0) | (estimate == 1)), np.nan, error)
        statistic = np.where(weight, np.nan, estimate / error)
        reach = np.array([[-1], [1]]) * normal_quantile(level) * error
        with np.errstate(all="ignore"):
            shares = expit(logit(estimate) + reach / (estimate * (1 - estimate)))
        low, high = np.where(weight, shares, estimate + reach)
        columns = {
            "estimate": estimate,
            "std_error": error,
            "statistic": statistic,
            "p_value": 2 * ndtr(-np.abs(statistic)),
            "conf_low": low,
            "conf_high": high,
        }
        return pd.DataFrame(columns, self._terms)

    def _parameters(self) -> Parameters:
        if not self.converged:
            raise FitError(f"This fit cannot predict. {self._failure()}", self.status)
        return Parameters.normal(self.result.params, self.result.covariance)

    def _failure(self) -> str:
        flagged = self._specification.flatten(self.result.culprit)
        blamed = [p for p, bad in zip(self._specification.parameters, flagged, strict=True) if bad]
        names = [p.name for p in blamed if p.term and not p.is_weight] or [p.name for p in blamed]
        message = self.status.explanation
        if names:
            message += f" The terms involved are {listing(names)}."
        if self.status is Status.NOT_UNIQUE and any(p.is_weight for p in blamed):
            message += " If mo() is of whole numbers that skip a value, list its `levels`."
        return message

    def _description(self) -> list[str]:
        if not self.converged:
            return [f"The fit failed. {self._failure()}"]
        robust = not np.array_equal(self.result.covariance, self.result.model_covariance)
        errors = "sandwich" if robust else "model-based"
        return [
            f"Log-likelihood {self.log_likelihood:.2f}; {errors} standard errors; 95% intervals"
        ]


def fit(
    formula: str,
    data: Any,
    model: Parametric,
    *,
    ancillary: Mapping[str, str] | None = None,
    weights: Any = None,
    robust: bool | None = None,
    optimizer: Any = None,
    max_steps: int | None = None,
    strict: bool = True,
    dtype: Any = None,
) -> Fit:
    """Fit a model to a table by maximum likelihood.

    Args:
        formula: For example `"Surv(time, status) ~ rx + log(age) + mo(stage) + cluster(id)"`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        model: For example `js.Parametric(js.Weibull)`.
        ancillary: Terms for the family's other parameters, such as `{"shape": "0 + rx"}`.
        weights: A column's name, or one value for each row.
        robust: Whether standard errors come from the sandwich. By default they do with
            `cluster()` or with weights that are not whole numbers.
        optimizer: Any optax optimiser, instead of damped Newton.
        max_steps: The most steps that the optimiser may take.
        strict: If False, a fit that fails warns and has NaN estimates, instead of raising.
        dtype: float64, except on a TPU, unless float32 is asked for.

    Raises:
        FitError: If there is no finite, unique optimum. The message names the terms.
    """
    problem = prepare(formula, data, model, ancillary, weights, dtype)
    population = problem.population
    with precision(problem.specification.dtype):
        result = maximize(
            model,
            problem.x,
            problem.y,
            weights=population.weights,
            cluster=population.cluster,
            robust=robust,
            optimizer=optimizer,
            max_steps=max_steps,
        )
    fitted = Fit(problem, to_host(result))
    if not fitted.converged:
        if strict:
            raise FitError(fitted._failure(), fitted.status)
        warn(fitted._failure())
    elif population.cluster is not None and robust is not False:
        clusters, size = population.cluster.max() + 1, len(problem.specification.parameters)
        if clusters <= size:
            warn(
                f"With {clusters} clusters for {size} parameters, sandwich errors are far too "
                "small. Use the cluster as a factor instead."
            )
    return fitted
