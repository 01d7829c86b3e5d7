"""Whose visit each row of a table is, and when."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxsurv.frame.coding import Columns, finite_numbers
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.table import Labels
from jaxsurv.frame.text import numbered
from jaxsurv.messages import listing
from jaxsurv.numerics.sorting import order_within
from jaxsurv.outcome import TIE_TOLERANCE


class Timeline(NamedTuple):
    """Rows without a subject have the number -1, and those without a time NaN."""

    subject: np.ndarray
    #: The identifier of each subject's number.
    ids: np.ndarray
    time: np.ndarray
    #: The rows that have both, by subject and time.
    order: np.ndarray
    #: Whether each of those, after the first, is of the same subject as the one before it.
    same: np.ndarray

    @classmethod
    def of(cls, columns: Columns, id: str, time: str) -> "Timeline":
        """Refuses two visits of a subject at one time."""
        subject, ids = numbered(columns[id], id)
        times = finite_numbers(Expression.column(time), columns, None)
        placed = (subject >= 0) & ~np.isnan(times)
        order = np.flatnonzero(placed)
        who, when = (subject, times) if placed.all() else (subject[order], times[order])
        if not np.all((who[1:] > who[:-1]) | ((who[1:] == who[:-1]) & (when[1:] > when[:-1]))):
            ranks = order_within(when, who)
            order, who, when = order.take(ranks), who.take(ranks), when.take(ranks)
        self = cls(subject, ids, times, order, who[1:] == who[:-1])
        repeated = self.same & (when[1:] - when[:-1] <= TIE_TOLERANCE * abs(when[1:]))
        self.refuse(
            order[1:][repeated],
            f"Two visits have the same `{time}`",
            "Merge them into one row, or drop one.",
        )
        return self

    @property
    def placed(self) -> np.ndarray:
        """Whether each row has a subject and a time."""
        return (self.subject >= 0) & ~np.isnan(self.time)

    def name(self, rows: np.ndarray) -> str:
        """The subjects of some rows, in words."""
        ids = self.ids[np.unique(self.subject[rows])]
        return f"subject{'s' * (len(ids) > 1)} {listing(ids[:10], len(ids))}"

    def refuse(self, rows: np.ndarray, problem: str, remedy: str) -> None:
        """Raise a `ValueError` that names these rows and their subjects, if there are any."""
        if len(rows):
            where = f"row{'s' * (len(rows) > 1)} {listing(np.sort(rows)[:10] + 1, len(rows))}"
            raise ValueError(
                f"{problem} for {self.name(rows)} ({where}, counting from 1). {remedy}"
            )

    def changes(self, values: np.ndarray, slack: float = 0) -> np.ndarray:
        """The rows whose value is not that of their subject's previous visit."""
        values = values.take(self.order)
        later = np.flatnonzero(self.same & (values[1:] != values[:-1])) + 1
        if slack:
            later = later[abs(values[later] - values[later - 1]) > slack * values[later]]
        return self.order[later]

    def varies(self, column: np.ndarray) -> bool:
        """Whether some subject's measured value changes from one visit to the next."""
        return bool(np.any(abs(np.diff(column[self.order].astype(float))[self.same]) > 0))

    def clocks(self, columns: Columns, names: Iterable[str]) -> list[str]:
        """The columns among `names` that rise from every visit to the next."""

        def rises(column: np.ndarray | Labels) -> bool:
            if isinstance(column, Labels):
                return False
            steps = np.diff(column[self.order].astype(float))[self.same]
            return bool((steps > 0).any() and not (steps <= 0).any())

        return [name for name in names if rises(columns[name])]
