"""The bootstrap of a fit to a table."""

import functools
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from jaxsurv.estimands.steps.draws import StepBootstrap
from jaxsurv.frame.cox import CoxFit, CoxModel
from jaxsurv.frame.fitted import Fitted
from jaxsurv.frame.fitting import Fit
from jaxsurv.frame.horizons import Horizons
from jaxsurv.frame.kaplan_meier import GroupCurves, KaplanMeierFit
from jaxsurv.frame.mtlr import LinearMTLR, MTLRFit, MTLRModel, NeuralFit
from jaxsurv.frame.predicting import Predicting
from jaxsurv.frame.step_curves import Baselines
from jaxsurv.frame.text import numbered
from jaxsurv.frame.training import SECONDS_BEFORE_PROGRESS
from jaxsurv.frame.uncertainty import IntervalMethod, Parameters, interval_of_draws
from jaxsurv.inference.bootstrap import Resampling, refit
from jaxsurv.inference.data import are_counts
from jaxsurv.inference.status import FitError, Status
from jaxsurv.messages import check_size, warn
from jaxsurv.models.logistic import Logistic
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.precision import cast, precision


class Resampled(Predicting):
    """What every bootstrap has."""

    def __init__(self, fit: Any, resampling: Resampling, params: Any, status: np.ndarray) -> None:
        Predicting.__init__(self, fit._job)
        #: The fit to the data as they are, which gives every estimate's value.
        self.fit = self._original = fit
        #: How many refits there were, and how many of them failed and are left out.
        self.replicates, self.failed = len(status), int(np.count_nonzero(status))
        self._resampling, self._status, self._kept = resampling, status, np.flatnonzero(status == 0)
        self._params = jax.tree.map(lambda a: a[self._kept], params)
        units = resampling.unit.max() + 1
        self._scheme = f"{units} clusters" if units < self.rows else "rows"
        self._restore()

    def _restore(self) -> None:
        """Set up what is not saved."""

    @property
    def failures(self) -> pd.Series:
        """The number of failures, by cause."""
        causes = [Status(each).name for each in self._status if each]
        return pd.Series(causes, dtype=str).value_counts()

    def _description(self) -> list[str]:
        lines = [f"{self.replicates} bootstrap refits, by {self._scheme}; 95% percentile intervals"]
        return lines + [self._failure()] * bool(self.failed)

    def _failure(self) -> str:
        causes = ", ".join(f"{count} {cause}" for cause, count in self.failures.items())
        return f"{self.failed} of {self.replicates} refits failed and are left out ({causes})."

    def _step_draws(self, coef: np.ndarray, product: bool = False) -> StepBootstrap:
        job = self._job
        resampling = _of_records(self._resampling, job.source)
        bands = self._specification.bands
        return StepBootstrap(job.records, coef, bands, resampling, self._kept, product)


class Bootstrap(Resampled, Fitted):
    """A fit whose standard errors and intervals come from its refits; see `bootstrap`."""

    converged = True

    @property
    def coef(self) -> pd.Series:
        """The estimates of the fit itself."""
        return self.fit.coef

    @property
    def draws(self) -> pd.DataFrame:
        """One row for each refit that converged, and one column for each term."""
        index = pd.Index(self._kept, name="replicate")
        return pd.DataFrame(self._specification.flatten(self._params), index, self._terms)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the refits."""
        return self.draws.cov()

    def summary(self, level: float = 0.95, method: IntervalMethod = "equal_tailed") -> pd.DataFrame:
        """The estimates, with the bias, standard deviation and percentiles of the refits."""
        values, estimate = self.draws.to_numpy().T, self.coef
        with np.errstate(invalid="ignore"):  # A parameter at 0 has the logarithm -inf.
            columns = {"bias": values.mean(axis=1) - estimate, "std_error": values.std(1, ddof=1)}
        low, high = interval_of_draws(values, level, method)
        return pd.DataFrame({"estimate": estimate, **columns, "conf_low": low, "conf_high": high})

    def _parameters(self) -> Parameters:
        return Parameters(self._params)


class CoxBootstrap(CoxModel, Bootstrap):
    """Its curves also refit the baseline hazard."""

    @functools.cached_property
    def _steps(self) -> StepBootstrap:
        return self._step_draws(self._linear(self._params))


class MTLRBootstrap(LinearMTLR, Bootstrap):
    """Its refits keep the cuts and the penalty of the fit."""


class NeuralBootstrap(MTLRModel, Bootstrap):
    """Each refit is a network that was trained afresh."""

    def summary(self, level: float = 0.95, method: IntervalMethod = "equal_tailed") -> pd.DataFrame:
        return self.fit.summary()


class KaplanMeierBootstrap(Resampled, GroupCurves):
    """One curve for each group, which answers the usual verbs itself."""

    def _restore(self) -> None:
        if "_baselines" not in vars(self):
            coef = np.zeros((self.replicates, 0))
            self._baselines = Baselines(self._step_draws(coef, True), self._step_draws(coef))
        self._set_curves(self._baselines)
        self._centre = self.fit

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """For each group: its rows, its events, and its median with a percentile interval."""
        low, high = self.median().interval(level)
        return self.fit.summary().assign(conf_low=low, conf_high=high)

    def _heading(self) -> list[str]:
        return [*self.fit._heading()[:-1], *self._description()]


_KINDS: dict[type, Any] = {
    Fit: Bootstrap,
    CoxFit: CoxBootstrap,
    MTLRFit: MTLRBootstrap,
    NeuralFit: NeuralBootstrap,
    KaplanMeierFit: KaplanMeierBootstrap,
}


def bootstrap(
    fit: Any,
    replicates: int = 1000,
    *,
    cluster: Any = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Any:
    """Refit a model to resamples of its rows or clusters, for errors and percentile intervals.

    Knots, cuts, penalties and marker models stay as they are in the fit.

    Args:
        fit: What `js.fit` returned.
        replicates: The number of refits.
        cluster: A label for each row of the fitted table, such as `data["site"]`. Rows with the
            same label are drawn together. By default the fit's own `cluster()` or subjects.
        seed: The same seed gives the same resamples.
        progress: Whether to show a progress bar. By default one appears after 5 seconds.

    Returns:
        A `Bootstrap`, which predicts as the fit does; for several horizons, `Horizons` of them.
    """
    if isinstance(fit, Horizons):
        options: dict[str, Any] = {"cluster": cluster, "seed": seed, "progress": progress}
        each = {horizon: bootstrap(one, replicates, **options) for horizon, one in fit.items()}
        return Horizons(fit._specification, each)
    if type(fit) not in _KINDS:
        raise TypeError(f"`fit` must be what js.fit returned, not a {type(fit).__name__}.")
    if not isinstance(replicates, int | np.integer) or replicates < 2:
        raise ValueError(f"`replicates` must be a whole number from 2, got {replicates!r}.")
    if isinstance(fit, Fit) and not fit.converged:
        raise FitError(f"This fit has no estimates to resample. {fit._failure()}", fit.status)
    size = len(fit._specification.parameters) + 1
    check_size((replicates, size), "Ask for fewer `replicates`.")
    resampling, delay = _resampling(fit, cluster, seed), 0 if progress else SECONDS_BEFORE_PROGRESS
    with tqdm(total=replicates, desc="Refitting", delay=delay, disable=progress is False) as bar:
        found = _refits(fit, resampling, replicates, bar.update)
    result = _KINDS[type(fit)](fit, resampling, *found)
    if result.failed > replicates - 2:
        raise FitError(f"{result._failure()} Simplify the model.")
    if result.failed:
        warn(f"{result._failure()} Errors and intervals from the others may be too narrow.")
    return result


def _resampling(fit: Any, cluster: Any, seed: int) -> Resampling:
    own, weights = fit._population.cluster, fit._population.weights
    if cluster is None and own is None:
        counted = weights is not None and are_counts(weights) and not fit._job.robust
        return Resampling(np.arange(fit.rows), weights if counted else None, seed)
    if cluster is None:
        return Resampling(own, None, seed)
    unit = pd.factorize(numbered(fit._fitted_column(cluster, "cluster"), "cluster")[0])[0]
    if unit.max() == 0:
        raise ValueError("`cluster` has one value only; a bootstrap needs many clusters.")
    if own is not None and len(np.unique(own * (unit.max() + 1) + unit)) > own.max() + 1:
        raise ValueError("`cluster` must hold whole subjects or clusters of the fit.")
    return Resampling(unit, None, seed)


def _of_records(resampling: Resampling, source: np.ndarray | None) -> Resampling:
    return resampling if source is None else replace(resampling, unit=resampling.unit[source])


def _refits(fit: Any, resampling: Resampling, count: int, done: Any) -> tuple[Any, np.ndarray]:
    job, specification = fit._job, fit._specification
    if isinstance(fit, KaplanMeierFit):
        return None, np.zeros(count, int)
    # A logistic model's censoring weights are estimated again, so it starts from its own rows.
    records = job.problem.records if isinstance(specification.model, Logistic) else job.records
    model, resampling = records.model, _of_records(resampling, job.source)
    weights = np.ones(len(records.y)) if records.weights is None else records.weights
    if isinstance(fit, NeuralFit):
        networks = []
        for replicate in range(count):
            networks.append(fit._retrained(resampling.factors([replicate])[0] * weights, replicate))
            done(1)
        return jax.tree.map(lambda *a: np.stack(a), *networks), np.zeros(count, int)
    if isinstance(fit, MTLRFit):
        model = replace(model, l2=fit.l2)
    elif isinstance(model, Parametric):
        model = model.with_knots(fit.result.params)
    with precision(specification.dtype):
        x, y = cast((records.x, records.y), specification.dtype)
        return refit(model, x, y, weights, resampling, count, done)
