"""The left-hand side of a formula: `Surv(...)`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxsurv.frame.coding import Columns
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.table import Labels, as_numbers, is_missing, parse_numbers
from jaxsurv.messages import listing
from jaxsurv.outcome import Surv

_FORMS = (
    "Surv(time, event), Surv(start, stop, event), Surv(time, event, type='left' or 'signed') or "
    "Surv(lower, upper, type='interval2')"
)
#: What an incomplete row is given, so that it passes the checks before it is dropped.
_FILL = {"time": 1.0, "event": 0.0, "entry": 0.0, "lower": 1.0, "upper": 1.0}


class Response(NamedTuple):
    """The expression for each argument of `Surv` or `Surv.interval`."""

    parts: Mapping[str, Expression]
    kind: str

    @classmethod
    def parse(cls, left: Expression | None) -> "Response":
        if left is None or left.function != "Surv":
            raise ValueError(f"A formula starts with one of {_FORMS}, followed by ~.")
        given = left.arguments("time", "time2", "event", "type", "entry")
        kind = given.pop("type").constant() if "type" in given else "right"
        roles = {"time2": "event"}
        if kind == "interval2":
            roles = {"time": "lower", "time2": "upper"}
        elif "time2" in given and "event" in given:
            roles = {"time": "entry", "time2": "time"}
        parts = {roles.get(name, name): part for name, part in given.items()}
        interval_ok = kind == "interval2" and set(parts) - {"entry"} == {"lower", "upper"}
        if len(parts) != len(given) or not (
            interval_ok or kind in ("right", "left", "signed", "counting")
        ):
            raise ValueError(f"{left.label} is not one of {_FORMS}.")
        return cls(parts, kind)

    @property
    def columns(self) -> list[str]:
        return [name for part in self.parts.values() for name in part.columns]

    def missing(self, columns: Columns) -> dict[str, np.ndarray]:
        """Where each column's absence makes a row unusable. One open bound does not."""
        missing = {name: is_missing(columns[name]) for name in self.columns}
        if self.kind == "interval2":
            bounds = [self.parts[bound].columns for bound in ("lower", "upper")]
            both = np.all([np.any([missing[n] for n in names], axis=0) for names in bounds], axis=0)
            missing |= {name: missing[name] & both for names in bounds for name in names}
        return missing

    def evaluate(self, columns: Columns, rows: np.ndarray) -> Surv:
        """The outcomes of all rows, so that errors count rows as the table does."""
        values = {role: self._numbers(role, columns) for role in self.parts}
        if self.kind == "interval2":
            for bound, limit in [("lower", 0.0), ("upper", np.inf)]:
                absent = np.any([is_missing(columns[n]) for n in self.parts[bound].columns], axis=0)
                values[bound] = np.where(absent | (values[bound] == -np.inf), limit, values[bound])
        if not rows.all():
            values = {role: np.where(rows, value, _FILL[role]) for role, value in values.items()}
            if "event" in values:
                values["event"][~rows] = values["event"][rows][0]
        names = {role: part.label for role, part in self.parts.items()}
        if self.kind == "interval2":
            return Surv.interval(**values, names=names)
        if self.kind == "signed":
            return Surv.signed(
                values["time"], values.get("event", 1), values.get("entry"), names=names
            )
        y = Surv(**values, names=names)
        if self.kind == "left":
            return Surv.interval(np.where(y.event, y.lower, 0), y.lower, y.entry)
        return y

    def _numbers(self, role: str, columns: Columns) -> np.ndarray:
        part = self.parts[role]
        column = part.evaluate(columns)
        if role == "event" and isinstance(column, Labels):
            levels = column.used()
            if np.isnan(parse_numbers(levels)).all():
                raise ValueError(
                    f"`{part.label}` holds {listing(levels)}. Say which value is the event, as in "
                    f"Surv(time, {part.label} == {listing(levels[-1:])})."
                )
        whole = role == "event" and not isinstance(column, Labels) and column.dtype.kind in "biu"
        return column if whole else as_numbers(column, part.label)  # type: ignore[return-value]
