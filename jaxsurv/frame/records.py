"""From the rows of a table to the records that the array level fits."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.frame.problem import Problem
from jaxsurv.inference.data import are_counts, refuse_naive_errors
from jaxsurv.inference.objective import Records
from jaxsurv.messages import warn
from jaxsurv.models.logistic import Logistic
from jaxsurv.models.mtlr.intervals import Support, refuse_blurred_cuts
from jaxsurv.models.mtlr.likelihood import Ranges
from jaxsurv.models.mtlr.model import MTLR
from jaxsurv.numerics.precision import cast
from jaxsurv.outcome import TIE_TOLERANCE


class Job(NamedTuple):
    """A problem, and what is fitted for it."""

    problem: Problem
    records: Records
    robust: bool
    #: Which row each record came from, if rows were split into bands of time.
    source: np.ndarray | None

    @classmethod
    def of(cls, problem: Problem, robust: bool | None) -> "Job":
        specification, records, source = problem.specification, problem.records, None
        model = records.model
        if hasattr(model, "records"):
            refuse_naive_errors(model, robust)
            records, robust = model.records(*records[1:]), True
        if isinstance(specification.model, Logistic):
            problem = problem._replace(notes=problem.notes + _check_horizon(problem, records))
        if isinstance(specification.model, MTLR):
            records = _place_cuts(records)
            problem = problem._replace(
                specification=replace(specification, cuts=records.model.cuts)
            )
        if robust is None:
            counts = records.weights is None or are_counts(records.weights)
            robust = records.cluster is not None or not counts
        if specification.bands is not None:
            records, source = specification.bands.split(records)
            records = records._replace(cluster=source) if records.cluster is None else records
        return cls(problem, records, robust, source)

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of `maximize` and `nuts`."""
        model, x, y, weights, cluster = self.records
        y = cast(y, self.problem.specification.dtype)
        return dict(model=model, x=x, y=y, weights=weights, cluster=cluster, robust=self.robust)  # noqa: C408


def _place_cuts(records: Records) -> Records:
    model, y = records.model, records.y
    cuts, weights = model.place_cuts(y, records.weights), records.weights
    support = Support.of(
        Ranges.of(cuts, y), np.ones(len(y)) if weights is None else weights, len(cuts)
    )
    refuse_blurred_cuts(cuts, support.blurred)
    return records._replace(model=replace(model, cuts=cuts))


def _check_horizon(problem: Problem, records: Records) -> list[str]:
    """Refuse a horizon without cases or controls, and count the rows that are neither."""
    horizon, visits, y = problem.specification.model.horizon, problem.visits, problem.y
    start = np.zeros(len(y)) if visits is None else visits.timeline.time[visits.fitted]
    known, case, remaining = records.weights > 0, records.y.event, y.lower - start

    def who(rows: np.ndarray) -> str:
        return "" if visits is None else f", of {visits.timeline.name(visits.rows[rows])}"

    if not (known & ~case).any():
        raise ValueError(
            f"Nobody was followed beyond the horizon {horizon:g}, so the risk by then cannot be "
            f"estimated. Choose one below the longest follow-up: {remaining.max():g}"
            f"{who(remaining == remaining.max())}."
        )
    if not case.any():
        raise ValueError(
            f"There are no events by the horizon {horizon:g}. The earliest comes after "
            f"{remaining[y.event].min():g}; is the horizon in the same unit?"
        )
    late = case & (start + horizon >= y.lower.max() * (1 - TIE_TOLERANCE))
    if late.any() and not y.event[y.lower == y.lower.max()].all():
        warn(
            f"Nobody was followed beyond {y.lower.max():g}, so visits from "
            f"{y.lower.max() - horizon:g} on can show an event by the horizon {horizon:g} but "
            f"never its absence. That overstates the risk at late visits. {late.sum()} such events "
            f"are in the fit{who(late)}. Drop those visits, or use js.Cox()."
        )
    censored = f"{np.sum(~known)} rows are censored before the horizon, and have no weight."
    return [] if known.all() else [censored]
