"""Cox models of a table: baselines, residuals and tests."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

import jax
import numpy as np
import pandas as pd
from jax.flatten_util import ravel_pytree

from jaxsurv.estimands.steps.fit import StepFit
from jaxsurv.frame.curves import Curves, Predictions, checked_points
from jaxsurv.frame.estimate import Estimate
from jaxsurv.frame.fitted import Fitted
from jaxsurv.frame.fitting import Fit
from jaxsurv.frame.proportionality import Proportionality, Transform
from jaxsurv.frame.report import chi_square_table
from jaxsurv.frame.residuals import KINDS, from_expected
from jaxsurv.frame.source import Source
from jaxsurv.frame.specification import Population
from jaxsurv.frame.step_curves import Baselines, RowCurves, StepMarginal, StepPredictions
from jaxsurv.inference.objective import Records
from jaxsurv.nonparametric.concordance import concordance
from jaxsurv.nonparametric.partial import Partial, weighted_risk
from jaxsurv.nonparametric.score_tests import chi_square, cluster_variance
from jaxsurv.numerics.precision import precision
from jaxsurv.numerics.segments import group_sums

Residual = Literal[
    "martingale", "deviance", "cox_snell", "score", "dfbeta", "schoenfeld", "scaled_schoenfeld"
]


class CoxModel(Fitted):
    """What a Cox model's fit and its posterior share."""

    _steps: Any

    @property
    def _records(self) -> Records:
        """The baseline is estimated when it is first needed, from the fitted rows."""
        return self._job.records

    def _linear(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """Draws x columns: a coefficient for each column, or for each step of a monotonic one."""
        if not self._specification.predictors[""].monotonic:
            return draws["coef"].astype(float)
        with precision(self._specification.dtype):
            return np.asarray(jax.vmap(self._expand)(draws), float)

    def _expand(self, params: Any) -> Any:
        return self._records.x.expand(params, "", self._specification.dtype)

    @property
    def _baselines(self) -> Baselines:
        return Baselines(self._steps, self._steps)

    def _predictions(self, population: Population) -> Predictions:
        return StepPredictions(self._specification, self._baselines, population)

    def _marginal(self, population: Population, *options: Any) -> Curves:
        return StepMarginal(self._specification, self._baselines, population, *options)

    def _baseline(self) -> Curves:
        strata = self._specification.predictors[""].strata
        keys = pd.DataFrame(index=[0]) if strata is None else strata.keys
        rows = self._steps.origin()
        return RowCurves(self._specification, self._baselines, rows, keys, " at zero covariates")

    def hazard_ratio(self, times: Any) -> Estimate:
        """The hazard ratio for a unit of each column in a tt(), at some times."""
        return self._centred(lambda model: model._hazard_ratio(times))

    def _hazard_ratio(self, times: Any) -> Estimate:
        predictor, bands = self._specification.predictors[""], self._specification.bands
        if bands is None:
            raise ValueError("No effect in this model changes with time; see ratios(), or tt().")
        points, parameters = checked_points(times, "time"), self._parameters()
        factors, names, picks = bands.factors[bands.of_times(points)], [], []
        factors = np.where(points[:, None] > self._steps.known_until.max(), np.nan, factors)
        for term in (term for term in predictor.terms if term.varying):
            label = term.variables[0].arguments("x", "df", "knots")["x"].tree
            constant = next(t for t in predictor.terms if t.is_just(label))
            own, base = (
                [j for j, t in enumerate(predictor.owners) if t is u] for u in (term, constant)
            )
            names += constant.names
            for j, others in zip(base, np.reshape(own, (len(base), -1)), strict=True):
                picks.append(np.isin(np.arange(factors.shape[1]), [j, *others]))
        rows = np.array(picks)[:, None] * factors

        def values(chosen: np.ndarray, some: slice) -> np.ndarray:
            return np.exp(np.einsum("dj,ctj->dct", parameters.draws["coef"], rows[chosen, some]))

        def changes(chosen: np.ndarray, some: slice) -> np.ndarray:
            directions = parameters.directions[:, : factors.shape[1]]
            return values(chosen, some) * np.einsum("dj,ctj->dct", directions, rows[chosen, some])

        source = replace(Source.of(parameters, values, changes), steps=True)
        curves, index = pd.DataFrame({"term": names}), pd.Index(points, name="time")
        return Estimate(
            "Hazard ratio", curves, index, np.ndim(times) == 0, "positive", source, neutral=1
        )


class CoxFit(CoxModel, Fit):
    """A Cox model, fitted by partial likelihood; see `fit`."""

    @functools.cached_property
    def _steps(self) -> StepFit:
        coef, bread = self._linear(self._parameters().draws)[0], self.result.model_covariance
        if self._records.x.monotonic:
            with precision(self._specification.dtype):
                flat, unravel = ravel_pytree(self.result.params)
                jacobian = np.asarray(jax.jacfwd(lambda p: self._expand(unravel(p)))(flat))
            bread = jacobian @ bread @ jacobian.T
        bands = self._specification.bands
        return StepFit(self._records, coef, np.asarray(bread, float), self._job.robust, bands)

    @functools.cached_property
    def _null(self) -> Partial:
        steps = self._steps
        return Partial(
            steps.at.sets, steps.at.weights, weighted_risk(steps.at.weights, steps.offset)
        )

    @property
    def null_log_likelihood(self) -> float:
        """The log partial likelihood with every coefficient at 0, and the offsets kept."""
        return float(self._null.log_likelihood(np.sum(self._null.events * self._steps.offset)))

    @functools.cached_property
    def concordance(self) -> float:
        """Harrell's C of the linear predictor on the fitted rows, within strata."""
        steps = self._steps
        # Column by column, so that equal rows get exactly equal predictors.
        offset = self._records.x.offset
        risk = np.zeros(len(steps.x)) if offset is None else offset.astype(float)
        for column, coef in zip(steps.x.T, steps.coef, strict=True):
            risk += column * coef
        return float(concordance(steps.at.sets, steps.at.weights, risk, changes=False)[0])

    def tests(self) -> pd.DataFrame:
        """The likelihood-ratio, Wald and score tests that every coefficient is 0.

        With sandwich errors the last two use them, and the first, which cannot, is left out.
        """
        steps, null = self._steps, self._null
        if self._records.x.monotonic or self._specification.model.ridge:
            raise ValueError("With mo() or a ridge penalty, these tests are not chi-square.")
        means = null.means(steps.x)
        rows = {"wald": chi_square(steps.coef, np.asarray(self.result.covariance, float))}
        if steps.cluster is not None:
            variance = cluster_variance(null.scores(steps.x, means), steps.cluster)
        else:
            variance = null.information(steps.x, means)
            gain = self.log_likelihood - self.null_log_likelihood
            rows = {"likelihood_ratio": (2 * gain, len(steps.coef)), **rows}
        rows["score"] = chi_square(null.residuals() @ steps.x, variance)
        return chi_square_table(rows, "test")

    def residuals(self, kind: Residual = "martingale") -> Any:
        """Residuals of the fitted rows, by their labels. Only `"dfbeta"` includes the weights.

        Martingale, deviance and Cox-Snell residuals are a Series. The others have a column for each
        term, and Schoenfeld's a row for each event, by stratum and time.
        """
        steps, labels = self._steps, self._population.labels
        at, names = steps.at, self._specification.predictors[""].linear_names
        if kind in ("schoenfeld", "scaled_schoenfeld"):
            rows, times, values = steps.schoenfeld(scaled=kind != "schoenfeld")
            rows = rows if self._job.source is None else self._job.source[rows]
            levels, (times, when) = labels.to_flat_index(), np.unique(times, return_inverse=True)
            if not levels.is_unique:
                rows, levels = pd.factorize(levels[rows])
            index = pd.MultiIndex(
                [levels, times], [rows, when], names=["row", "time"], verify_integrity=False
            )
            return pd.DataFrame(values, index, names, copy=False)

        def by_row(values: np.ndarray) -> np.ndarray:
            return (
                values
                if self._job.source is None
                else group_sums(values, self._job.source, len(labels))
            )

        if kind in ("score", "dfbeta"):
            values = (
                steps.scores @ steps.bread
                if kind == "dfbeta"
                else steps.scores / at.weights[:, None]
            )
            return pd.DataFrame(by_row(values), labels, names, copy=False)
        if kind not in KINDS:
            raise ValueError(f"`kind` must be one of {get_args(Residual)}, got {kind!r}.")
        event, expected = by_row(at.sets.died * 1.0), by_row(at.expected() / at.weights)
        return from_expected(kind, event, expected, labels)

    def test_proportional_hazards(self, transform: Transform = "km") -> Proportionality:
        """Score tests of whether each term's effect drifts with time, as in R's `cox.zph`.

        With sandwich errors the tests use them too. The result has a `plot`.

        Args:
            transform: The scale of time on which a drift is linear: `"km"` (1 - the pooled
                Kaplan-Meier curve), `"rank"`, `"identity"` or `"log"`.
        """
        if self._specification.bands is not None:
            raise ValueError("This model has tt() terms. Test the one without them.")
        return Proportionality(self._specification, self._steps, self._records.y, transform)
