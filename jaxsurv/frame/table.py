"""Columns of pandas, polars and Arrow tables and of dicts, as numbers or labels."""

import difflib
import functools
import itertools
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from jaxsurv.messages import listing, refuse_rows, warn

#: NumPy's kind for columns of Python objects that are not labels.
_OBJECT_KINDS = {"timedelta": "m", "decimal": "f", "mixed-integer-float": "f"} | dict.fromkeys(
    ("date", "datetime", "time", "period"), "M"
)


@dataclass(frozen=True, eq=False)
class Labels:
    """A categorical or text column: each row's position in `levels`, or -1 if it is missing."""

    codes: np.ndarray
    levels: tuple[str, ...]
    #: Whether the table says that it is categorical, rather than holding plain text.
    declared: bool = False
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return replace(self, codes=self.codes[rows])

    def lookup(self, values: Iterable[Any], missing: Any = np.nan) -> np.ndarray:
        """Each row's entry in a list that has one for each level."""
        return np.array([*values, missing])[self.codes]

    def text(self) -> np.ndarray:
        return np.array([*self.levels, None], object)[self.codes]

    def used(self) -> tuple[str, ...]:
        """The levels that some row has."""
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]
        return tuple(itertools.compress(self.levels, counts.tolist()))


Column = np.ndarray | Labels


def label(value: Any) -> str:
    """A level's name, which is the same whether it is stored as 1, 1.0 or "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def is_missing(column: Column) -> np.ndarray:
    if isinstance(column, Labels):
        return column.codes < 0
    return np.isnan(column) if column.dtype.kind == "f" else np.zeros(column.shape, bool)


def complete_rows(missing: Mapping[str, np.ndarray], notes: list[str]) -> np.ndarray:
    """The rows in which no column is missing. The others are counted in a warning and a note."""
    incomplete = functools.reduce(np.logical_or, missing.values())
    if incomplete.any():
        counts = ", ".join(f"`{name}`: {m.sum()}" for name, m in missing.items() if m.any())
        if incomplete.all():
            raise ValueError(f"Every row has a missing value ({counts}). Leave such columns out.")
        dropped = f"Dropped {incomplete.sum()} of {len(incomplete)} rows"
        notes.append(f"{dropped} for missing values ({counts}).")
        warn(notes[-1])
    return ~incomplete


def as_labels(column: Column) -> Labels:
    """Any column as a factor."""
    if isinstance(column, Labels):
        return column
    codes, values = pd.factorize(column, sort=True)
    if values.dtype.kind == "f" and (abs(values) < 2**53).all() and (values % 1 == 0).all():
        values = values.astype(np.int64)
    names = map(str, values.tolist()) if values.dtype.kind in "iu" else map(label, values)
    return Labels(codes, tuple(names), declared=True)


def parse_numbers(levels: Iterable[str]) -> np.ndarray:
    """The number that each level spells, or NaN."""
    text = pd.Series(list(levels), dtype=object).str.lower().replace({"true": "1", "false": "0"})
    return pd.to_numeric(text, errors="coerce").to_numpy(float)


def as_numbers(column: Column, name: str, remedy: str = "") -> np.ndarray:
    """Any column as float64, if every value in it is a number."""
    if not isinstance(column, Labels):
        return np.asarray(column, float)
    numbers = column.lookup(parse_numbers(column.levels))
    bad = np.isnan(numbers) & (column.codes >= 0)
    if bad.any():
        refuse_rows(
            bad,
            f"`{name}` must hold numbers, but has text",
            "Correct those values, or say how they are written when reading the file, as in "
            f"pd.read_csv(..., decimal=',', thousands='.', na_values=['n/a']). {remedy}".strip(),
            column.text(),
        )
    return numbers


def read_column(series: pd.Series, name: str) -> Column:
    """A copy of one column, as numbers with NaN where missing, or as labels."""
    if series.dtype == object:
        series = series.infer_objects()
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind == "O":
        series = series.array.__arrow_array__().to_pandas()
    kind = series.dtype.kind
    if kind == "O":
        kind = _OBJECT_KINDS.get(infer_dtype(series), kind)
    if kind in "mM":
        what = f"{name} / pd.Timedelta(days=1)" if kind == "m" else f"({name} - origin).dt.days"
        raise TypeError(
            f"`{name}` holds {'durations' if kind == 'm' else 'dates'}, so its unit is unclear. "
            f"Convert it to a number first, for example {what}."
        )
    if kind in "biu" and not series.hasnans:  # Long identifiers would not survive as floats.
        return series.to_numpy(getattr(series.dtype, "numpy_dtype", None), copy=True)
    if kind in "biuf":
        if isinstance(series.dtype, np.dtype) and series.dtype != object:
            return np.array(series, float)
        return series.to_numpy(float, na_value=np.nan, copy=True)
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    codes, found = (series.cat.codes, series.cat.categories) if declared else pd.factorize(series)
    names = [label(value) for value in found]
    if not declared and {*names} <= {"True", "False"}:
        return Labels(codes, tuple(names)).lookup(float(name == "True") for name in names)
    levels = [level for level in (dict.fromkeys(names) if declared else sorted({*names})) if level]
    positions = pd.Index(levels, dtype=object).get_indexer([*names, ""])
    ordered = declared and series.cat.ordered
    return Labels(positions[np.asarray(codes)], tuple(levels), declared, bool(ordered))


class Table:
    """A user's table, whose columns are read when they are asked for."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            self._keys, self.rows = list(data), _common_length(data)
        else:
            data = data if isinstance(data, pd.DataFrame) else _other_table(data)
            self._keys, self.rows = list(data.columns), len(data)
        self._data, self.names = data, [str(key).strip() for key in self._keys]
        self.index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(self.rows)
        if self.rows == 0:
            raise ValueError("The table has no rows.")

    def read(self, names: Iterable[str]) -> dict[str, Column]:
        """The named columns."""
        return {name: self._read(name) for name in dict.fromkeys(names)}

    def replaced(self, name: str, values: np.ndarray) -> dict[Any, Any]:
        """The columns as they were given, but for one."""
        pairs = zip(self._keys, self.names, strict=True)
        return {key: values if own == name else self._data[key] for key, own in pairs}

    def _read(self, name: str) -> Column:
        if self.names.count(name) > 1:
            raise ValueError(f"The table has several columns named `{name}`; rename them.")
        if name not in self.names:
            lowered = {other.lower(): other for other in self.names}
            close = difflib.get_close_matches(name.lower(), lowered, n=1)
            hint = f"Did you mean `{lowered[close[0]]}`? " if close else ""
            if not close and (len(self.names) == 1 or "Unnamed: 1" in self.names):
                hint = "Was the file read with the right separator and header row? "
            raise ValueError(
                f"The table has no column `{name}`. {hint}Its columns are {listing(self.names)}."
            )
        column = self._data[self._keys[self.names.index(name)]]
        if type(column) is np.ndarray and column.ndim == 1 and column.dtype == float:
            return column.copy()
        series = column if isinstance(column, pd.Series) else _series(column, self.rows)
        return read_column(series, name)


def _common_length(columns: Mapping[Any, Any]) -> int:
    """Columns pair up by position, and a single value stands for every row."""
    lengths = {name: len(values) for name, values in columns.items() if is_list_like(values)}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length: {lengths}.")
    return max(lengths.values(), default=1)


def _other_table(data: Any) -> Any:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise TypeError(
            "The data must be a pandas, polars or Arrow table, or a dict of columns; "
            f"got {type(data).__name__}."
        )
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _series(values: Any, rows: int) -> pd.Series:
    import narwhals as nw

    column = nw.from_native(values, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series):
        values = np.asarray(values) if isinstance(values, jax.Array) else values
        return pd.Series(values, range(rows), copy=False)
    if column.implementation.is_pyarrow():
        return column.to_native().to_pandas()
    if isinstance(column.dtype, nw.Enum):
        return pd.Series(pd.Categorical(column.to_numpy(), column.dtype.categories, ordered=True))
    # A polars Categorical has no order of its own, so its levels are sorted like text.
    return pd.Series(
        column.to_numpy(), dtype="category" if column.dtype == nw.Categorical else None
    )
