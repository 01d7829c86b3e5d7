"""A study's grid: each scenario's settings, its label and its random stream."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import jax
import narwhals as nw
import numpy as np

from jaxsurv.distributions.base import Distribution
from jaxsurv.messages import listing

MAX_SCENARIOS = 100_000


class Setting(NamedTuple):
    """One scenario."""

    #: What is built into the compiled program, and what is passed to it as arrays.
    fixed: dict[str, Any]
    values: dict[str, Any]
    #: As tables show it.
    label: dict[str, Any]
    #: Of its values alone, not of its place in the grid.
    digest: str

    @property
    def shape(self) -> Any:
        """Scenarios share a program if this is equal."""
        fixed = tuple((name, _identity(value)) for name, value in self.fixed.items())
        leaves, structure = jax.tree.flatten(self.values)
        return fixed, str(structure), structure, tuple((a.shape, a.dtype) for a in leaves)


def _identity(value: Any) -> Any:
    return repr(value) if isinstance(value, Real | str) else id(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (
        hasattr(value, "__array__") and np.ndim(value) > 0
    )


def _rows(scenarios: Any) -> list[dict[str, Any]]:
    if scenarios is None:
        return [{}]
    if nw.dependencies.is_into_dataframe(scenarios):
        return nw.from_native(scenarios).rows(named=True)
    if isinstance(scenarios, Mapping):
        levels = [list(value) if _is_list(value) else [value] for value in scenarios.values()]
        if (count := math.prod(map(len, levels))) > MAX_SCENARIOS:
            raise ValueError(
                f"The grid has {count:,} scenarios, and the limit is {MAX_SCENARIOS:,}. A dict "
                "gives every combination of its lists; a list of dicts gives only those."
            )
        return [dict(zip(scenarios, row, strict=True)) for row in itertools.product(*levels)]
    rows = list(scenarios) if isinstance(scenarios, Iterable) else [scenarios]
    if not all(isinstance(row, Mapping) and set(row) == set(rows[0]) for row in rows):
        raise ValueError(
            "`scenarios` is a dict of lists, whose combinations are all run; or a table or a list "
            "of dicts with the same names."
        )
    return [{name: row[name] for name in rows[0]} for row in rows]


def _plain(value: Any) -> Any:
    """Python numbers for scalars, and NumPy arrays for lists of numbers."""
    if not _is_list(value):
        return value.item() if isinstance(value, np.generic | np.ndarray | jax.Array) else value
    numeric = all(isinstance(a, Real | np.ndarray | jax.Array) for a in value)
    return np.asarray(value) if numeric else value


def _is_real(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def _traced(value: Any, real: bool, dtype: Any) -> Any:
    if isinstance(value, np.ndarray) and not real:
        return value
    return jax.tree.map(lambda a: np.asarray(a, dtype), value)


def _text(value: Any) -> str:
    """The same in every process, and for equal numbers of any type."""
    if isinstance(value, Real | np.ndarray | jax.Array):
        return repr((np.asarray(value, float) + 0.0).tolist())
    if isinstance(value, Distribution):
        return f"{type(value).__name__}({', '.join(map(_text, jax.tree.leaves(value)))})"
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))


def _label(value: Any) -> Any:
    if value is None or isinstance(value, Real | str):
        return value
    return getattr(value, "__name__", None) or _text(value)


def settings(scenarios: Any, static: Iterable[str], dtype: Any) -> list[Setting]:
    """The scenarios, checked. Floats, arrays and distributions are traced unless `static`."""
    rows = [{name: _plain(value) for name, value in row.items()} for row in _rows(scenarios)]
    if not rows:
        raise ValueError("There are no scenarios: a list in the grid is empty.")
    static = [static] if isinstance(static, str) else list(static)
    if unknown := [name for name in static if name not in rows[0]]:
        raise ValueError(f"`static` names {listing(unknown)}; the scenarios have {list(rows[0])}.")
    real = {name for row in rows for name, a in row.items() if _is_real(a)}
    found: dict[str, Setting] = {}
    for row in rows:
        values = {
            name: _traced(a, name in real, dtype)
            for name, a in row.items()
            if name not in static
            and (isinstance(a, np.ndarray | Distribution) or (name in real and isinstance(a, Real)))
        }
        text = repr(sorted((name, _text(value)) for name, value in row.items()))
        label = {name: _label(value) for name, value in row.items()}
        if (digest := hashlib.sha256(text.encode()).hexdigest()) in found:
            raise ValueError(
                f"The scenario {label} is there twice, and would give the same replicates. Drop "
                "one, or add a name that tells them apart."
            )
        fixed = {name: value for name, value in row.items() if name not in values}
        found[digest] = Setting(fixed, values, label, digest)
    return list(found.values())


def root_key(seed: int, digest: str) -> np.ndarray:
    """The two words from which a scenario's keys are made."""
    return np.frombuffer(hashlib.sha256(f"{seed} {digest}".encode()).digest()[:8], "<u4")
