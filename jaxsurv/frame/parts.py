"""Predictions that are put together from parts, such as those of another library."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.distributions.base import Distribution
from jaxsurv.distributions.effects import Accelerated, Proportional
from jaxsurv.distributions.steps import Steps
from jaxsurv.estimands.verbs import Verb, ask
from jaxsurv.frame.curves import TYPES, Curves, Predictions, checked_points
from jaxsurv.frame.source import Source
from jaxsurv.messages import refuse_rows
from jaxsurv.numerics.precision import precision, widest_type


def source_of(law: Distribution, rows: int, verb: Verb, points: np.ndarray) -> Source:
    """The values of a distribution, whose errors are unknown."""

    def values(chosen: np.ndarray, times: slice) -> np.ndarray:
        own = law if law.batch_shape != (rows,) else law[chosen]
        with precision(widest_type()):
            found = ask(own.with_axis(), verb, points[None, times])
        return np.broadcast_to(found, (1, len(chosen), len(points[times])))

    steps = isinstance(getattr(law, "baseline", law), Steps) and verb != "rmst"
    return Source(values, lambda *tile: values(*tile) * np.nan, 1, steps=steps, has_errors=False)


class Parts(Predictions):
    """See `Predictions.from_parts`."""

    def __init__(self, parts: dict[str, Any], form: str, times: np.ndarray | None) -> None:
        if form not in ("ph", "aft"):
            raise ValueError(f"`form` must be 'ph' or 'aft', got {form!r}.")
        self._parts = {name: part for name, part in parts.items() if part is not None}
        shapes = {k: getattr(p, "batch_shape", None) or np.shape(p) for k, p in self._parts.items()}
        if len({*shapes.values()}) != 1 or len(shape := next(iter(shapes.values()))) != 1:
            raise ValueError(f"Give one or more parts with a value for each row, got {shapes}.")
        self._sign, self._times = 1 if form == "ph" else -1, times
        Curves.__init__(self, None, pd.DataFrame({"row": range(shape[0])}), " for each row")

    @classmethod
    def of(cls, survival: Any, times: Any, baseline: Any, form: str, **given: Any) -> "Parts":
        parts = {k: None if v is None else np.asarray(v, float) for k, v in given.items()}
        times, distr = None if times is None else checked_points(times, "time"), None
        if survival is not None and baseline is not None:
            raise ValueError("Give `survival` or `baseline`, not both.")
        if survival is not None:
            distr = survival if isinstance(survival, Distribution) else _steps(survival, times)
        elif baseline is not None:
            if not isinstance(baseline, Distribution) or baseline.batch_shape not in ((), (1,)):
                raise TypeError("`baseline` is one distribution, such as js.Weibull(1.5, 10.0).")
            if parts["lp"] is None:
                raise ValueError("A `baseline` needs `lp`.")
            distr = (Proportional if form == "ph" else Accelerated)(baseline, parts["lp"])
        return cls(parts | {"distr": distr}, form, times)

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(name for name in TYPES if name == "crank" or name in self._parts)

    @property
    def has_risks(self) -> bool:  # type: ignore[override]
        return "distr" in self._parts

    def _part(self, name: str) -> Any:
        if name not in self._parts:
            raise ValueError(f"These predictions have {self.types}, but no `{name}`.")
        return self._parts[name]

    lp = property(lambda self: self._part("lp"))
    response = property(lambda self: self._part("response"))
    distr = property(lambda self: self._part("distr"))

    @functools.cached_property
    def crank(self) -> np.ndarray:
        for name, sign in (("crank", 1), ("lp", self._sign), ("response", -1)):
            if name in self._parts:
                return sign * self._parts[name]
        if self._times is None:
            raise ValueError("To rank distributions by expected mortality, give `times` too.")
        return self.expected_mortality(self._times)

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        return source_of(self.distr, len(self), verb, points)


def _steps(survival: Any, times: np.ndarray | None) -> Steps:
    survival = np.asarray(survival, float)
    if times is None or survival.shape[1:] != times.shape or np.any(np.diff(times) <= 0):
        raise ValueError(
            f"`survival` is rows x times, with increasing `times`; got the shape {survival.shape} "
            f"and {0 if times is None else len(times)} times."
        )
    falls = -np.diff(survival, prepend=1, append=0)
    remedy = "Each row is a survival curve, which falls from 1 towards 0."
    refuse_rows(~np.all(falls > -1e-6, axis=1), "`survival` rises, is NaN or is negative", remedy)
    with np.errstate(divide="ignore"):  # Rounding in another library may have left a slight rise.
        total = -np.log(np.minimum.accumulate(survival.clip(0, 1), axis=1))
    zero = np.zeros(1)
    return Steps(
        times, total.ravel(), zero, zero, zero + len(times), np.arange(len(total))[:, None]
    )
