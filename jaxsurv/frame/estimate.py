"""A quantity for each curve and time, with its uncertainty computed on demand."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.source import Source, Tile
from jaxsurv.frame.table import label
from jaxsurv.frame.uncertainty import (
    IntervalMethod,
    Range,
    delta_interval,
    interval_of_draws,
    quantiles,
)
from jaxsurv.messages import check_size, listing

_TILE_CELLS = 2**23


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """What the verbs of `predict` and `marginal` return. Arrays are curves x times.

    Given a single time rather than a list of them, arrays have the curves' axis only.
    """

    #: What it is, in words.
    name: str
    #: Which row or grid point each curve belongs to.
    curves: pd.DataFrame
    #: The times or probabilities, named; None for a quantity that has neither.
    points: pd.Index | None
    _scalar: bool
    _range: Range
    _source: Source
    #: How the curves were averaged, for printing.
    _note: str = ""
    _median: Callable[[], "Estimate"] | None = None
    #: For a contrast, the value that means no effect.
    neutral: float | None = None
    #: Gives `extrapolated` as curves x times, for a model that has such values.
    _marks: Callable[[], np.ndarray] | None = None
    #: For a bootstrap, the same estimate of its fit.
    _centre: "Estimate | None" = None

    def centred_on(self, fitted: "Estimate") -> "Estimate":
        """This estimate of a bootstrap's refits, with the value of the fit's own."""
        return replace(self, _centre=fitted)

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.curves), 1 if self.points is None else len(self.points)

    @property
    def is_posterior(self) -> bool:
        """Whether the uncertainty comes from draws rather than from the delta method."""
        return self._source.changes is None

    @property
    def is_stepped(self) -> bool:
        """Whether it is a step function, which figures do not interpolate."""
        return self._source.steps

    @functools.cached_property
    def extrapolated(self) -> np.ndarray | None:
        """For MTLR: whether each value rests on how its curve is continued past the last cut."""
        return None if self._marks is None else self._shaped(np.array(self._marks()))

    @functools.cached_property
    def _all_values(self) -> np.ndarray:
        return self._source.values(np.arange(self._shape[0]), slice(None))

    def _reduce(
        self, summary: Callable[[np.ndarray], Any], tile: Tile | None = None, layers: int = 1
    ) -> np.ndarray:
        """Apply a summary over layers, which it gets along the last axis, in bounded memory."""
        (curves, times), source = self._shape, self._source
        layers = source.layers if self.is_posterior else layers
        width = min(times, max(1, _TILE_CELLS // max(layers, 1)))
        height = max(1, _TILE_CELLS // (max(layers, 1) * width))
        result = None
        for top, left in itertools.product(range(0, curves, height), range(0, times, width)):
            rows, columns = np.arange(top, min(top + height, curves)), slice(left, left + width)
            whole = height >= curves and width == times and tile is None
            block = self._all_values if whole else (tile or source.values)(rows, columns)
            with np.errstate(invalid="ignore"):
                part = np.asarray(summary(np.moveaxis(block, 0, -1)))
            if result is None:
                shape = (*part.shape[:-2], curves, times)
                check_size(shape)
                result = np.empty(shape, block.dtype)
            result[..., top : top + height, columns] = part
        assert result is not None
        return self._shaped(result)

    def _shaped(self, result: np.ndarray) -> np.ndarray:
        result.flags.writeable = False
        return result[..., 0] if self._scalar else result

    @functools.cached_property
    def value(self) -> np.ndarray:
        """The estimate; for a posterior, its median."""
        if self._centre is not None:
            return self._centre.value
        if self.is_posterior:
            return self._reduce(lambda draws: quantiles(draws, [0.5])[0])
        return self._reduce(lambda values: values[..., 0])

    @property
    def _mean(self) -> np.ndarray:
        """For a posterior, its mean; or else the estimate."""
        if self._centre is not None or not self.is_posterior:
            return self.value
        return self._reduce(lambda draws: draws.mean(axis=-1))

    @functools.cached_property
    def std_error(self) -> np.ndarray:
        """The standard error; for a posterior, its standard deviation."""
        if self.is_posterior:
            return self._reduce(lambda draws: draws.std(axis=-1, ddof=1))
        source = self._source
        if source.errors is not None:
            return self._reduce(lambda errors: errors[..., 0], source.errors)
        return self._reduce(
            lambda d: np.sqrt(np.einsum("...i,...i", d, d)), source.changes, source.layers
        )

    @functools.cached_property
    def draws(self) -> np.ndarray | None:
        """Draws x curves x times for a posterior or a bootstrap, or else None."""
        if not self.is_posterior:
            return None
        check_size((self._source.layers, *self._shape))
        if self._source.layers * np.prod(self._shape) <= _TILE_CELLS:
            return self._shaped(self._all_values.view())
        return self._reduce(lambda draws: np.moveaxis(draws, -1, 0))

    def interval(
        self, level: float = 0.95, method: IntervalMethod = "equal_tailed"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and the upper limits.

        Args:
            level: The coverage.
            method: A posterior also has the shortest interval, `"hdi"`. Other estimates take the
                scale on which to be symmetric: `"log-log"`, `"log"` or `"plain"`.
        """
        if self.is_posterior:
            low, high = self._reduce(lambda draws: interval_of_draws(draws, level, method))
        elif self._source.limits is not None:
            limits = self._source.limits(level, method)
            low, high = self._reduce(lambda both: np.moveaxis(both, -1, 0), limits, 2)
        else:
            low, high = delta_interval(self.value, self.std_error, level, self._range, method)
        return low, high

    def difference(self, reference: Any) -> "Estimate":
        """Each other curve minus the reference.

        Args:
            reference: A value of the grid, or a row's label. On a grid of several columns, curves
                are compared within the other columns; a dict can fix several.
        """
        return self._contrast(reference, ratio=False)

    def ratio(self, reference: Any) -> "Estimate":
        """Each other curve divided by the reference, which is given as in `difference`."""
        return self._contrast(reference, ratio=True)

    def _contrast(self, reference: Any, ratio: bool) -> "Estimate":
        keys = self.curves.map(label)
        fixed = _resolve_reference(keys, reference)
        is_reference = (keys[list(fixed)] == pd.Series(fixed)).all(axis=1).to_numpy()
        rest = [name for name in keys if name not in fixed]
        group = keys.groupby(rest).ngroup().to_numpy() if rest else np.zeros(len(keys), int)
        candidates, rows = pd.Index(group[is_reference]), np.flatnonzero(~is_reference)
        if not (rows.size and candidates.is_unique and np.isin(group, candidates).all()):
            raise ValueError(f"{reference!r} must pick exactly one reference for each other curve.")
        references = np.flatnonzero(is_reference)[candidates.get_indexer(group[rows])]
        marks = self._marks
        return replace(
            self,
            name=f"{self.name} {'ratio' if ratio else 'difference'} vs {', '.join(fixed.values())}",
            curves=self.curves.iloc[rows],
            _range="positive" if ratio and self._range != "real" else "real",
            _source=self._source.contrast(rows, references, ratio),
            _median=None,
            _marks=marks and (lambda: marks()[rows] | marks()[references]),
            neutral=float(ratio),
            _centre=self._centre and self._centre._contrast(reference, ratio),
        )

    def to_frame(
        self, level: float = 0.95, method: IntervalMethod = "equal_tailed"
    ) -> pd.DataFrame:
        """A long table with a row for each curve and time."""
        curves, times = self._shape
        keys = self.curves.iloc[np.repeat(np.arange(curves), times)].reset_index(drop=True)
        low, high = self.interval(level, method)
        values = {
            "estimate": self.value,
            "std_error": self.std_error,
            "conf_low": low,
            "conf_high": high,
        }
        if self.extrapolated is not None and self.extrapolated.any():
            values["extrapolated"] = self.extrapolated
        if self.points is not None:
            values = {str(self.points.name): np.tile(self.points, curves), **values}
        keys = keys.rename(columns={name: f"at_{name}" for name in values})
        return keys.assign(**{name: np.ravel(value) for name, value in values.items()})

    def plot(
        self,
        levels: float | Sequence[float] = 0.95,
        *,
        median: bool = False,
        panels: bool = False,
        ax: Any = None,
        save: str | Path | None = None,
    ) -> Any:
        """Curves with ribbons; or, at a single time, intervals and posterior densities.

        Args:
            levels: Of the intervals. An empty list draws none.
            median: Mark each survival or risk curve's median with dashed lines.
            panels: Give each curve a panel of its own.
            ax: The matplotlib axes to draw in.
            save: A file to write the figure to.

        Returns:
            The axes, or an array of them if there are panels.
        """
        from jaxsurv import plots

        if median and (self._median is None or self._shape[1] == 1):
            raise ValueError("Median lines can be drawn only on survival and risk curves.")
        levels = levels if self._source.has_errors else []
        if self._shape[1] == 1:
            return plots.compare({"": self}, levels, ax=ax, save=save)
        medians = self._median().value if median and self._median else None
        bounded = self._range in ("survival", "risk")
        steps = self.is_stepped
        return plots.curves(
            self, levels, medians, bounded=bounded, steps=steps, panels=panels, ax=ax, save=save
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype, copy=copy)

    def __repr__(self) -> str:
        curves, times = self._shape
        heading = f"{self.name}{self._note}"
        if self.extrapolated is not None and (count := self.extrapolated.sum()):
            heading += f"; {count} extrapolated past the last cut"
        if curves * times > 60:
            return f"{heading}\n{curves} curves x {times} values; see to_frame() and plot()"
        table = self.to_frame().to_string(index=False, float_format="{:.4g}".format)
        return f"{heading}{'; 95% intervals' * self._source.has_errors}\n{table}"


def _resolve_reference(keys: pd.DataFrame, reference: Any) -> dict[str, str]:
    """The reference as the columns that it fixes, and their values."""
    if not isinstance(reference, Mapping):
        owners = [name for name in keys if (keys[name] == label(reference)).any()]
        if len(owners) > 1:
            raise ValueError(f"Several columns have {reference!r}; write {{{owners[0]!r}: ...}}.")
        reference = {(*owners, *keys, "")[0]: reference}
    for name, value in reference.items():
        if name not in keys or not (keys[name] == label(value)).any():
            options = "; ".join(f"{n}: {listing(keys[n].unique())}" for n in keys) or "none"
            raise ValueError(f"The reference {value!r} is not among the curves ({options}).")
    return {name: label(value) for name, value in reference.items()}
