"""Survival outcomes. Every row is (entry, lower, upper), so all censoring is one case."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv.messages import listing, refuse_rows
from jaxsurv.numerics.precision import as_array, is_traced
from jaxsurv.numerics.segments import chosen, library

#: Times that differ by less than this share of their size are one time, rounded in two ways.
TIE_TOLERANCE = 2e-10


def tolerance(dtype: Any) -> float:
    """`TIE_TOLERANCE`, or the rounding error of a narrower type."""
    return max(TIE_TOLERANCE, float(np.finfo(dtype).eps))


class _Rule(NamedTuple):
    broken: Any
    problem: str
    remedy: str
    values: Any


@jax.tree_util.register_pytree_node_class
class Surv:
    """Event times, each known to lie in (`lower`, `upper`] and seen only after `entry`.

    `lower == upper` is an observed event, `upper == inf` right censoring and `lower == 0` left
    censoring. Rows run along the last axis; leading axes hold replicates for `vmap`.

    Concrete values are checked. Traced values cannot be, so an invalid row becomes NaN and a fit
    to it reports `Status.INVALID_DATA`. NumPy input stays NumPy, in its own precision.

    Args:
        time: When the event or the censoring happened.
        event: 1 or True for an event, 0 or False for right censoring. By default, all events.
        entry: When the row came under observation (left truncation), if later than 0.
        names: What to call the arguments in error messages.
    """

    entry: Any
    lower: Any
    upper: Any
    has_intervals: bool

    def __init__(
        self,
        time: Any,
        event: Any = None,
        entry: Any = None,
        *,
        names: Mapping[str, str] | None = None,
    ) -> None:
        name = _namer(names)
        event = as_array(True if event is None else event)
        if event.dtype.kind not in "biuf":
            raise ValueError(_event_message(name("event"), event))
        xp, (time, entry) = _times({name("time"): time, name("entry"): entry}, event)
        _check_shapes({name("time"): time, name("event"): event, name("entry"): entry})
        observed = event if event.dtype == bool else event == 1
        miscoded = False if event.dtype == bool else ~observed & (event != 0)
        if xp is np and np.any(miscoded):
            raise ValueError(_event_message(name("event"), event))
        rules = [_finite_time(time, name("time"))]
        if entry is not None:
            rules += _entry_rules(entry, (entry >= time) & (entry != 0), name, "time")
        upper = _upper(time, observed)
        self._set(xp, rules, miscoded, entry, time, upper, has_intervals=False)

    @classmethod
    def interval(
        cls, lower: Any, upper: Any, entry: Any = None, *, names: Mapping[str, str] | None = None
    ) -> "Surv":
        """Rows with any mixture of exact, left-, right- and interval-censored times."""
        name = _namer(names)
        given = {name("lower"): lower, name("upper"): upper, name("entry"): entry}
        xp, (lower, upper, entry) = _times(given)
        _check_shapes(dict(zip(given, (lower, upper, entry), strict=True)))
        rules = [
            _finite_time(lower, name("lower"), "Use 0 for a left-censored row."),
            _Rule(
                ~(upper >= lower),
                f"{name('upper')} is missing or earlier than {name('lower')}",
                "Use inf for a right-censored row, and check that the bounds are not swapped.",
                upper,
            ),
        ]
        if entry is not None:
            late = ((entry > lower) & (lower != 0)) | ((entry >= upper) & (entry != 0))
            rules += _entry_rules(entry, late, name, "lower")
            lower = xp.maximum(lower, entry)  # A left-censored event still came after entry.
        self = object.__new__(cls)
        self._set(xp, rules, False, entry, lower, upper, has_intervals=True)
        return self

    @classmethod
    def signed(
        cls, time: Any, status: Any, entry: Any = None, *, names: Mapping[str, str] | None = None
    ) -> "Surv":
        """Rows whose status is -1 (left-censored), 0 (right-censored) or 1 (observed)."""
        name, status = _namer(names), as_array(status)
        unknown = (status != -1) & (status != 0) & (status != 1)
        if not is_traced(status):
            problem, remedy = (
                f"{name('event')} is not -1, 0 or 1",
                "Those are left, right and no censoring.",
            )
            refuse_rows(np.asarray(unknown), problem, remedy, status)
        y = cls(time, status != 0, entry, names=names)
        lower = library(y, status).where(unknown, np.nan, chosen(status != -1, y.lower, 0))
        return cls.interval(lower, y.upper, y.entry, names=names)

    @classmethod
    def unchecked(cls, time: Any, event: Any, entry: Any = None) -> "Surv":
        """Right-censored rows from arrays that are known to be valid."""
        return cls.tree_unflatten(False, (entry, time, _upper(time, event)))

    def _set(
        self, xp: Any, rules: list[_Rule], invalid: Any, *bounds: Any, has_intervals: bool
    ) -> None:
        entry, lower, upper = bounds
        for rule in rules:
            if xp is np:
                refuse_rows(np.asarray(rule.broken), rule.problem, rule.remedy, rule.values)
            else:
                invalid = invalid | rule.broken
        if xp is not np:
            lower = jnp.where(invalid, jnp.nan, lower)
        self.lower, self.upper = xp.broadcast_arrays(lower, upper)
        self.entry = None if entry is None else xp.broadcast_to(entry, self.lower.shape)
        self.has_intervals = has_intervals

    @property
    def time(self) -> Any:
        """The event or right-censoring time; the midpoint of a finite interval."""
        if not self.has_intervals:
            return self.lower
        xp = np if isinstance(self.lower, np.ndarray) else jnp
        return (self.lower + xp.where(self.event, self.upper, self.lower)) / 2

    @property
    def event(self) -> Any:
        """Whether the event is known to have happened, at a known time or not."""
        return self.upper < np.inf

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.lower)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Surv":
        return jax.tree.map(lambda a: (jnp.asarray(a) if is_traced(index) else a)[index], self)

    def __repr__(self) -> str:
        return f"Surv(entry={self.entry!r}, lower={self.lower!r}, upper={self.upper!r})"

    def tree_flatten(self) -> tuple[tuple[Any, Any, Any], bool]:
        return (self.entry, self.lower, self.upper), self.has_intervals

    @classmethod
    def tree_unflatten(cls, has_intervals: bool, bounds: Iterable[Any]) -> "Surv":
        self = object.__new__(cls)
        self.entry, self.lower, self.upper = bounds
        self.has_intervals = has_intervals
        return self


def _upper(time: Any, event: Any) -> Any:
    """The time of an event, or else infinity."""
    xp = library(time, event)
    if xp is not np or not time.all():
        return xp.where(event, time, xp.asarray(np.inf, time.dtype))
    with np.errstate(divide="ignore"):
        return time / event  # Several times faster than `where`.


def _namer(names: Mapping[str, str] | None) -> Any:
    return lambda argument: f"`{(names or {}).get(argument, argument)}`"


def _times(given: dict[str, Any], event: Any = None) -> tuple[Any, list[Any]]:
    """The array library to work in, and the times as floating-point arrays of one type."""
    xp = jnp if is_traced(list(given.values()), event) else np
    arrays = {name: as_array(value) for name, value in given.items() if value is not None}
    for name, array in arrays.items():
        if array.dtype.kind not in "iuf":
            raise TypeError(
                f"{name} must hold numbers, not {array.dtype}. Give durations in one unit, "
                "for example (end - start) / np.timedelta64(1, 'D')."
            )
    dtype = np.result_type(*[a.dtype for a in arrays.values() if a.ndim] or [float], np.float32)
    if xp is jnp:
        with jax.numpy_dtype_promotion("standard"):
            dtype = jnp.result_type(*[a for a in arrays.values() if a.ndim], float)
    return xp, [xp.asarray(arrays[name], dtype) if name in arrays else None for name in given]


def _check_shapes(arrays: dict[str, Any]) -> None:
    shapes = {name: a.shape for name, a in arrays.items() if a is not None and a.ndim}
    if len({shape[-1] for shape in shapes.values()}) > 1:
        raise ValueError(f"Each argument needs one value per row, got shapes {shapes}.")


def _finite_time(time: Any, name: str, hint: str = "Correct or drop those rows.") -> _Rule:
    broken = ~((time >= 0) & (time < np.inf))
    remedy = f"Times run from 0. {hint}"
    return _Rule(broken, f"{name} is negative, infinite or missing", remedy, time)


def _entry_rules(entry: Any, late: Any, name: Any, argument: str) -> list[_Rule]:
    problem = f"{name('entry')} is not earlier than {name(argument)}"
    remedy = "Measure both from the same origin, or drop rows that were never at risk."
    return [_finite_time(entry, name("entry")), _Rule(late, problem, remedy, entry)]


def _event_message(name: str, event: Any) -> str:
    found = sorted(set(np.ravel(event)[: 10**5].tolist()), key=str)
    where = ""
    if event.dtype.kind in "iuf":
        found, row = np.unique(event).tolist(), np.argmax((event != 0) & (event != 1)) + 1
        where = f" The first other value is in row {row} (counting from 1)."
    return (
        f"{name} must be 1 or True for an event and 0 or False for censoring, but holds "
        f"{listing(found)}. Say which value is the event, as in "
        f"Surv(time, {name.strip('`')} == {listing(found[-1:])}).{where}"
    ) + " If -1 means left-censored, use js.Surv.signed, or type='signed' in a formula." * (
        -1 in found
    )
