"""Fitting any model from a formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxsurv.estimands.rows import proper
from jaxsurv.frame.aliasing import warn_of_aliasing
from jaxsurv.frame.cox import CoxFit
from jaxsurv.frame.fitting import Fit
from jaxsurv.frame.horizons import for_each_horizon
from jaxsurv.frame.kaplan_meier import KaplanMeierFit
from jaxsurv.frame.mtlr import MTLRFit, NeuralFit
from jaxsurv.frame.problem import Problem, prepare
from jaxsurv.frame.records import Job
from jaxsurv.inference.maximize import maximize
from jaxsurv.inference.status import FitError
from jaxsurv.messages import warn
from jaxsurv.models.cox import Cox
from jaxsurv.models.mtlr.model import MTLR
from jaxsurv.nonparametric.kaplan_meier import KaplanMeier
from jaxsurv.numerics.compiling import pad, round_up
from jaxsurv.numerics.precision import precision, to_host

_KINDS: dict[type, type[Fit]] = {Cox: CoxFit, MTLR: MTLRFit}


def fit(
    formula: str,
    data: Any,
    model: Any,
    *,
    ancillary: Mapping[str, str] | None = None,
    weights: Any = None,
    robust: bool | None = None,
    optimizer: Any = None,
    max_steps: int | None = None,
    strict: bool = True,
    dtype: Any = None,
    validation: Any = None,
    progress: bool | None = None,
) -> Any:
    """Fit a model to a table by maximum likelihood.

    Args:
        formula: For example `"Surv(time, status) ~ rx + log(age) + mo(stage) + cluster(id)"`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        model: For example `js.Cox()`, `js.KaplanMeier()` or `js.Parametric(js.Weibull)`.
        ancillary: Terms for the family's other parameters, such as `{"shape": "0 + rx"}`.
        weights: A column's name, or one value for each row.
        robust: Whether standard errors come from the sandwich. By default they do with
            `cluster()` or with weights that are not whole numbers.
        optimizer: Any optax optimiser, instead of damped Newton.
        max_steps: The most steps that the optimiser may take.
        strict: If False, a fit that fails warns and has NaN estimates, instead of raising.
        dtype: float64, except on a TPU or for a neural model, unless another is asked for.
        validation: For a neural model, a table by which to stop training. By default a share of
            `data` is held out.
        progress: For a neural model, whether to show a progress bar.

    Returns:
        A `Fit`, such as a `CoxFit` or an `MTLRFit`; a `KaplanMeierFit`; a `NeuralFit`; or, for a
        logistic model with several horizons, `Horizons`.

    Raises:
        FitError: If there is no finite, unique optimum. The message names the terms.
    """
    problem = prepare(formula, data, model, ancillary, weights, dtype)
    specification = problem.specification
    if getattr(specification.model, "encoder", None) is not None:
        warn_of_aliasing(problem, "the random start")
        options = {"optimizer": optimizer, "progress": progress, "dtype": specification.dtype}
        return NeuralFit(Job.of(problem, robust), validation, **options)
    if validation is not None:
        raise ValueError("Only a neural model takes `validation`. A linear MTLR cross-validates.")
    if isinstance(model, KaplanMeier):
        return KaplanMeierFit(Job.of(problem, robust))

    def one(problem: Problem) -> Fit:
        job = Job.of(problem, robust)
        with precision(problem.specification.dtype):
            result = maximize(**job.arguments, optimizer=optimizer, max_steps=max_steps)
        fitted = _KINDS.get(type(job.records.model), Fit)(job, to_host(result))
        cluster = problem.population.cluster
        size = len(problem.specification.parameters) or problem.x.width
        if not fitted.converged:
            if strict:
                raise FitError(fitted._failure(), fitted.status)
            warn(fitted._failure())
        elif cluster is not None and job.robust and cluster.max() < size:
            warn(
                f"With {cluster.max() + 1} clusters for {size} parameters, sandwich errors are far "
                "too small. Use the cluster as a factor instead."
            )
        if fitted.converged and "knots" in result.params:
            _check_spline(fitted)
        if fitted.converged and isinstance(fitted, MTLRFit):
            warn_of_aliasing(problem, "the penalty")
        return fitted

    return for_each_horizon(one, problem)


def _check_spline(fitted: Fit) -> None:
    specification, x = fitted._specification, fitted._job.problem.x
    alike = all(part.constant for part in x.ancillary.values())
    rows = np.arange(1) if alike else pad(np.arange(len(x)), round_up(len(x), 1))
    with precision(specification.dtype):
        rises = proper(specification.model, fitted.result.params, x.take(lambda a: a[rows]))
    if falls := np.count_nonzero(~np.asarray(rises)[: len(x)]):
        warn(
            f"The spline falls at some times for {len(x) if alike else falls} of {len(x)} rows. "
            "Their hazard would be negative there, so their predictions are NaN. Use fewer knots, "
            "or fewer effects that change with time."
        )
