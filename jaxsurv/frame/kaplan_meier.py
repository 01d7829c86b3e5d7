"""Kaplan-Meier curves of the groups in a table."""

import copy
import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.estimands.steps.fit import StepFit
from jaxsurv.frame.curves import Curves, Predictions, checked_points
from jaxsurv.frame.logrank import LogRank
from jaxsurv.frame.predicting import Predicting
from jaxsurv.frame.problem import prepare
from jaxsurv.frame.records import Job
from jaxsurv.frame.specification import Population
from jaxsurv.frame.step_curves import Baselines, RowCurves, StepMarginal, StepPredictions
from jaxsurv.frame.tally import tallied
from jaxsurv.frame.uncertainty import IntervalMethod, delta_interval
from jaxsurv.messages import warn
from jaxsurv.nonparametric.hazard import Hazard
from jaxsurv.nonparametric.kaplan_meier import KaplanMeier
from jaxsurv.numerics.segments import group_sums
from jaxsurv.numerics.threads import in_parts, in_threads
from jaxsurv.outcome import TIE_TOLERANCE


def _product_limit(job: Job) -> StepFit:
    records = job.records if job.robust else tallied(job.records)
    return StepFit(records, np.zeros(0), np.zeros((0, 0)), job.robust, product=True)


class GroupCurves(Predicting, RowCurves):
    """A model that is one curve for each group."""

    def _set_curves(self, baselines: Baselines) -> None:
        strata = self._specification.predictors[""].strata
        keys = pd.DataFrame(index=[0]) if strata is None else strata.keys
        rows = baselines.survival.origin()
        RowCurves.__init__(self, self._specification, baselines, rows, keys, "")

    def _predictions(self, population: Population) -> Predictions:
        return StepPredictions(self._specification, self._baselines, population)

    def _marginal(self, population: Population, *options: Any) -> Curves:
        return StepMarginal(self._specification, self._baselines, population, *options)


class KaplanMeierFit(GroupCurves):
    """One curve for each group, which answers the usual verbs itself; see `fit`.

    `cumulative_hazard` is the Nelson-Aalen estimate.
    """

    def __init__(self, job: Job) -> None:
        Predicting.__init__(self, job)
        self._restore()
        if job.records.y.entry is not None:
            self._check_entries()

    def _restore(self) -> None:
        """Set up the curves, from the rows unless they were loaded as tables."""
        if "_baselines" not in vars(self):
            steps = _product_limit(self._job)
            hazard = Hazard(steps.at, steps.hazard.steps, steps.cluster)
            hazards = copy.copy(steps)
            hazards.hazard = hazard
            self._baselines = Baselines(steps, hazards)
        self._set_curves(self._baselines)
        self._steps = self._baselines.survival

    @functools.cached_property
    def _totals_by_group(self) -> tuple[Any, np.ndarray]:
        """Each group's rows, and the weight of its events."""
        at, group, strata = self._steps.at, self._steps._strata, self._job.records.x.strata
        group = np.zeros(len(at.weights), int) if group is None else group
        rows = [self.rows] if strata is None else np.bincount(strata)
        return rows, group_sums(at.events, group, len(self))

    def _check_entries(self) -> None:
        steps = self._steps
        _, time, stratum = steps.hazard.steps
        end = steps.spans[1][0 if stratum is None else stratum]
        early = (steps.hazard.table[1] == 0) & (time * (1 + TIE_TOLERANCE) < end)
        if early.any():
            warn(
                f"Everyone at risk at {time[early][0]:g} had the event, so a curve falls to 0 "
                "there and ignores those who enter later. Start the curves later, by raising the "
                "entry times, or use cumulative_hazard()."
            )

    @property
    def _index(self) -> pd.Index:
        keys = self._curves
        return keys.set_index(list(keys)).index if len(keys.columns) else pd.Index(["All"])

    def summary(self, level: float = 0.95, method: IntervalMethod = "equal_tailed") -> pd.DataFrame:
        """For each group: its rows, its events (with their weights), and its median."""
        (rows, events), median = self._totals_by_group, self.median()
        low, high = median.interval(level, method)
        columns = {"rows": rows, "events": events, "median": median.value}
        return pd.DataFrame(columns | {"conf_low": low, "conf_high": high}, self._index)

    def table(self, level: float = 0.95, method: IntervalMethod = "equal_tailed") -> pd.DataFrame:
        """The whole curves: a row for each group and each time at which it has events."""
        hazard = self._steps.hazard
        (_, time, stratum), (deaths, survivors) = hazard.steps, hazard.table
        total, variance = in_threads(
            2, lambda name: getattr(hazard, name)[1:], ("total", "variance")
        )
        columns = np.empty((5, len(time)))

        def fill(part: slice) -> None:
            at_risk, alive, error = columns[:3, part]
            np.add(deaths[part], survivors[part], out=at_risk)
            np.multiply(np.sqrt(variance[part]), np.exp(-total[part], out=alive), out=error)
            error[alive == 0] = np.nan
            columns[3:, part] = delta_interval(alive, error, level, "survival", method)

        in_parts(fill, len(time))
        values = {"time": time.copy(), "at_risk": columns[0], "events": deaths.copy()}
        values |= zip(["survival", "std_error", "conf_low", "conf_high"], columns[1:], strict=True)
        keys = {
            f"at_{name}" if name in values else name: pd.Categorical(own, own.unique()).take(
                stratum
            )
            for name, own in self._curves.items()
        }
        return pd.DataFrame(keys | values, copy=False)

    def at_risk(self, times: Any) -> pd.DataFrame:
        """Groups x times: the weight of the rows that are under observation at each time."""
        points = checked_points(times, "time")
        values = [self._steps.at_risk(group, points) for group in range(len(self))]
        return pd.DataFrame(values, self._index, pd.Index(points, name="time"))

    def logrank(self, rho: float = 0.0, gamma: float = 0.0) -> LogRank:
        """Test whether the groups differ, within any strata(); see `js.logrank`."""
        groups, strata = self._specification.groups, self._specification.predictors[""].strata
        return LogRank(self._steps, strata, groups, rho, gamma)

    def plot(
        self,
        level: float | None = 0.95,
        *,
        times: Any = None,
        at_risk: bool = True,
        censored: bool = True,
        risk: bool = False,
        median: bool = False,
        test: LogRank | bool = False,
        xlabel: str = "Time",
        ax: Any = None,
        save: str | Path | None = None,
    ) -> Any:
        """The curves with their bands, above a table of the numbers at risk.

        Args:
            level: Of the bands; None draws none.
            times: The ticks of the time axis and the table. The last one ends the figure.
            at_risk: Whether to draw the table.
            censored: Whether to mark censored times, on curves that have up to 500.
            risk: Draw 1 - S instead of S.
            median: Mark each curve's median with dashed lines.
            test: Print the p-value of the log-rank test, or of the one that is given.
            xlabel: The label of the time axis.
            ax: The matplotlib axes to draw in.
            save: A file to write the figure to.
        """
        from jaxsurv.plots import canvas, kaplan_meier

        kaplan_meier.check_count(len(self))
        steps, table, (title, names) = (
            self._steps,
            self.table(level or 0.95),
            canvas.names_of(self._curves),
        )
        stratum = steps.hazard.steps.stratum
        medians = self.median().value if median else np.full(len(self), np.nan)
        curves = []
        for group, name in enumerate(names):
            own = table if stratum is None else table[stratum == group]
            values = own[["survival", "conf_low", "conf_high"]].to_numpy().T
            marks = steps.censored(group) if censored else np.zeros(0)
            span = steps.spans[0][group], steps.spans[1][group]
            curves.append(
                kaplan_meier.Curve(name, span, own.time.to_numpy(), values, marks, medians[group])
            )
        ticks = (
            kaplan_meier.ticks(curves)
            if times is None
            else np.unique(checked_points(times, "time"))
        )
        test = self.logrank() if test is True else test
        return kaplan_meier.figure(
            curves,
            ticks,
            self.at_risk(ticks).to_numpy() if at_risk else None,
            kaplan_meier.Labels(
                title, xlabel, test and test.caption, level, risk, times is not None
            ),
            ax=ax,
            save=save,
        )

    def _heading(self) -> list[str]:
        errors = "sandwich" if self._job.robust else "Greenwood"
        return [
            self.formula,
            f"Kaplan-Meier: {self._size}",
            *self._notes,
            f"Medians with 95% log-log intervals, from {errors} errors; inf is not reached",
        ]


def logrank(
    formula: str,
    data: Any,
    *,
    rho: float = 0.0,
    gamma: float = 0.0,
    weights: Any = None,
    robust: bool | None = None,
) -> LogRank:
    """Test whether the survival of some groups differs.

    Args:
        formula: For example `"Surv(time, status) ~ rx + strata(site)"`.
        data: A table, as in `fit`.
        rho: Each time is weighted by S^rho (1 - S)^gamma, where S is its stratum's pooled curve
            just before it. `rho=1` is the Peto-Peto test, which stresses early differences.
        gamma: `gamma=1` stresses late ones.
        weights: A column's name, or one value for each row.
        robust: Whether the variance is the sandwich. By default it is with `cluster()` or with
            weights that are not whole numbers.
    """
    problem = prepare(formula, data, KaplanMeier(), None, weights, None)
    groups, strata = problem.specification.groups, problem.specification.predictors[""].strata
    return LogRank(_product_limit(Job.of(problem, robust)), strata, groups, rho, gamma)
