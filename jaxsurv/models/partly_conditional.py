"""Models of the time from each visit to the event (Zheng and Heagerty, 2005)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.inference.data import number_labels, one_per_row
from jaxsurv.inference.objective import Records
from jaxsurv.messages import refuse_rows
from jaxsurv.numerics.precision import is_traced
from jaxsurv.numerics.segments import library
from jaxsurv.outcome import Surv, tolerance


class Visits(NamedTuple):
    """The covariates of a `PartlyConditional` model from arrays, with one row for each visit."""

    #: What the inner model takes: a matrix or a `js.Design`.
    x: Any
    #: Each visit's subject.
    id: Any
    #: Each visit's time, on the scale of the outcome.
    time: Any


@dataclass(frozen=True)
class PartlyConditional:
    """Fits a model to the time that remains after each visit, with errors clustered by subject.

    Every row holds its subject's whole follow-up time and status. A visit at or after the end of
    follow-up gives no record. Predictions are for times since the visit.

    Args:
        model: For example `js.Cox()`, `js.Logistic(horizon)` or `js.Parametric(js.Weibull)`.
        id: The column that names the subject. From arrays, pass `js.Visits` as `x` instead.
        time: The column that holds the time of the visit.
    """

    model: Any
    id: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        fitted = hasattr(self.model, "design") or hasattr(self.model, "visit_records")
        if isinstance(self.model, type) or not (fitted or hasattr(self.model, "log_likelihood")):
            raise TypeError(
                "PartlyConditional wraps a regression model, such as js.Cox() or "
                f"js.Logistic(horizon); got {self.model!r}."
            )

    def __repr__(self) -> str:
        names = "" if self.id is None else f", id={self.id!r}, time={self.time!r}"
        return f"PartlyConditional({self.model!r}{names})"

    def records(self, x: Visits, y: Surv, weights: Any, cluster: Any) -> Records:
        """The inner model and its rows. `cluster` may group the subjects more coarsely."""
        if not isinstance(x, Visits):
            raise TypeError("From arrays, PartlyConditional takes js.Visits(x, id, time) as `x`.")
        if y.entry is not None or y.has_intervals:
            raise ValueError(
                "PartlyConditional takes Surv(time, event), with each subject's whole follow-up. "
                "It needs no entry time, since each record starts at its visit."
            )
        subject = number_labels(one_per_row(x.id, "id", len(y)), "id")
        time = one_per_row(x.time, "time", len(y)).astype(y.lower.dtype)
        if not is_traced(time):
            problem = "A visit's `time` is missing or infinite"
            refuse_rows(~np.isfinite(time), problem, "Correct or drop those rows.", time)
        xp, late = library(y, weights, time), after_follow_up(time, y)
        weights = xp.where(late, 0, 1 if weights is None else weights).astype(time.dtype)
        remaining = Surv.unchecked(xp.where(late, 1, y.lower - time), y.event)
        records = Records(
            self.model, x.x, remaining, weights, subject if cluster is None else cluster
        )
        if hasattr(self.model, "visit_records"):
            return self.model.visit_records(records, y, subject, time)
        return records


def after_follow_up(time: Any, y: Surv) -> Any:
    """Whether each visit is at or after the end of its subject's follow-up."""
    return time >= y.lower * (1 - tolerance(y.lower.dtype))
