"""A score, with a standard error that is computed on demand."""

import functools
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtr

from jaxsurv.numerics.segments import library


@jax.tree_util.register_pytree_node_class
class Score:
    """One number, or one for each of some times."""

    def __init__(
        self, name: str, value: Any, influence: Callable[[], Any], times: Any = None
    ) -> None:
        self.name, self.value, self.times, self._influence = name, value, times, influence

    @functools.cached_property
    def influence(self) -> Any:
        """Each independent unit's part in the error, along the last axis."""
        return self._influence()

    @property
    def std_error(self) -> Any:
        """For these predictions as they are. It does not count the luck of fitting them."""
        return library(self.influence).linalg.norm(self.influence, axis=-1)

    def shaped_like(self, times: Any) -> "Score":
        """Without the axis of times, if a single one was given."""
        if np.ndim(times):
            return self
        return Score(self.name, self.value[0], lambda: self.influence[0], self.times[0])

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Wald's lower and upper limits."""
        if not 0 < level < 1:
            raise ValueError(f"`level` must be between 0 and 1, like 0.95; got {level}.")
        reach = NormalDist().inv_cdf((1 + level) / 2) * self.std_error
        return self.value - reach, self.value + reach

    def difference(self, other: "Score") -> "Score":
        """This less the same score of other predictions for the same rows, with a paired error."""
        concrete = library(self.value, other.value) is np
        if (self.name, self.influence.shape) != (other.name, other.influence.shape) or (
            concrete and not np.array_equal(self.times, other.times)
        ):
            raise ValueError("A difference needs the same score, of the same rows and times.")
        name, value = f"{self.name} difference", self.value - other.value
        return Score(name, value, lambda: self.influence - other.influence, self.times)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each time. A difference also gets a two-sided `p_value`."""
        low, high = self.interval(level)
        columns = {} if self.times is None else {"time": self.times}
        columns |= {"estimate": self.value, "std_error": self.std_error}
        columns |= {"conf_low": low, "conf_high": high}
        table = pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})
        if self.name.endswith("difference"):
            table["p_value"] = 2 * ndtr(-(table.estimate / table.std_error).abs())
        return table

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype, copy=copy)

    def __repr__(self) -> str:
        if library(self.value) is not np or np.ndim(self.value) > np.ndim(self.times):
            return f"Score({self.name!r}, {self.value!r})"
        table = self.to_frame().to_string(index=False, float_format="{:.4g}".format, max_rows=30)
        return f"{self.name}; 95% intervals\n{table}"

    def tree_flatten(self) -> tuple[tuple[Any, ...], str]:
        return (self.value, self.influence, self.times), self.name

    @classmethod
    def tree_unflatten(cls, name: str, children: Any) -> "Score":
        value, influence, times = children
        return cls(name, value, lambda: influence, times)

    def __reduce__(self) -> Any:
        return self.tree_unflatten, self.tree_flatten()[::-1]
