"""The visits behind a partly conditional fit, checked against their subjects' follow-up."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv.frame.coding import Columns
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.history import History
from jaxsurv.frame.response import Response
from jaxsurv.frame.table import Column
from jaxsurv.frame.timeline import Timeline
from jaxsurv.messages import warn
from jaxsurv.models.partly_conditional import after_follow_up
from jaxsurv.numerics.segments import with_rows
from jaxsurv.outcome import TIE_TOLERANCE, Surv


class Cohort(NamedTuple):
    """Arrays have a value for each row of the table."""

    timeline: Timeline
    y: Surv
    #: The visits that have an outcome, and come before it.
    usable: np.ndarray
    #: Those of them that are fitted.
    fitted: Any = None
    #: The usable visits' columns, for predictions at a landmark.
    columns: Any = None

    @classmethod
    def of(
        cls,
        history: History,
        columns: Columns,
        response: Response,
        wanted: np.ndarray,
        notes: list[str],
    ) -> "Cohort":
        """Visits that are left out are counted in a warning and a note."""
        if response.kind != "right" or "entry" in response.parts:
            raise ValueError(
                "PartlyConditional takes Surv(time, event), with each subject's whole follow-up. "
                "It needs no entry time, since each record starts at its visit."
            )
        timeline = Timeline.of(columns, history.id, history.time)
        unknown = np.any(list(response.missing(columns).values()), axis=0)
        outcome = " and ".join(f"`{part.label}`" for part in response.parts.values())
        remedy = "Every row of a subject must hold its whole follow-up time and its final status."
        timeline.refuse(timeline.changes(unknown), f"{outcome}: some visits lack a value", remedy)
        usable = timeline.placed & ~unknown & wanted
        if not usable.any():
            raise ValueError(f"No row has `{history.id}`, `{history.time}`, {outcome} and weight.")
        y = response.evaluate(columns, ~unknown)
        for values, part in zip((y.lower, y.event), response.parts.values(), strict=False):
            changed = timeline.changes(values, TIE_TOLERANCE * (values is y.lower))
            timeline.refuse(changed, f"`{part.label}` differs between visits", remedy)

        late = usable & after_follow_up(timeline.time, y)
        if late.any():
            note = f"Left out {late.sum()} of {len(late)} visits that are at or after the end of"
            notes.append(f"{note} follow-up.")  # It is printed and saved, so it names nobody.
            message = f"{note} follow-up, of {timeline.name(late)}."
            hint = f" Are `{history.time}` and `{response.parts['time'].label}` in the same unit?"
            if (late == usable).all():
                raise ValueError(message + hint)
            warn(message + hint * bool((late & (timeline.time > y.lower)).any()))
        return cls(timeline, y, usable & ~late)

    def keep(self, rows: np.ndarray, columns: Columns, inputs: list[str], history: Any) -> "Cohort":
        """With the fitted rows marked, and what predictions read."""
        everything = self.usable.all()
        kept: dict[str, Column] = {
            name: columns[name] if everything else columns[name][self.usable]
            for name in history.needs(inputs, landmark=True)
        }
        return self._replace(fitted=slice(None) if rows.all() else rows, columns=kept)

    def clusters(self, given: np.ndarray | None, term: Expression | None) -> np.ndarray:
        """A number for each fitted row: its subject's, or that of a group of subjects."""
        subject = self.timeline.subject[self.fitted]
        if given is None or term is None:
            if subject.min() == subject.max():
                raise ValueError("All visits are of one subject. Errors need many subjects.")
            return subject if np.bincount(subject).all() else pd.factorize(subject)[0]
        own = with_rows(np.zeros(len(self.timeline.ids), int), subject, given)
        self.timeline.refuse(
            self.rows[own[subject] != given],
            f"`{term.label}` differs between visits",
            "A cluster() must hold whole subjects. Without one, errors are clustered by subject.",
        )
        return given

    @property
    def rows(self) -> np.ndarray:
        """The positions of the fitted rows in the table."""
        return np.arange(len(self.usable))[self.fitted]
