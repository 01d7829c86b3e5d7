"""Groups of rows: the combinations of some variables that a fit has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxsurv.frame.coding import Columns, Levels, learn
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.table import as_labels
from jaxsurv.frame.text import check_levels
from jaxsurv.messages import refuse_rows


@dataclass(frozen=True, eq=False)
class Strata:
    """Strata are numbered in the order of the first variable's levels, and then the next's."""

    codings: tuple[Levels, ...]
    #: For each variable, the combinations of it with those before it, as sorted numbers.
    seen: tuple[pd.Index, ...]

    @classmethod
    def learn(cls, variables: Sequence[Expression], columns: Columns, rows: np.ndarray) -> "Strata":
        codings, seen, numbers = [], [], np.zeros(rows.sum(), np.int64)
        for variable in variables:
            codings.append(coding := _levels(variable, columns, rows))
            own = coding.positions(columns, rows)
            refuse_rows(
                np.isnan(own) & rows, f"`{variable.label}` is undefined", "Drop those rows."
            )
            combined = numbers * len(coding.levels) + own[rows].astype(np.int64)
            numbers, found = pd.factorize(combined, sort=True)
            seen.append(pd.Index(found))
        return cls(tuple(codings), tuple(seen))

    @property
    def variables(self) -> list[Expression]:
        return [coding.source for coding in self.codings]

    @property
    def levels(self) -> np.ndarray:
        """Strata x variables: the position of each level."""
        numbers, levels = np.arange(len(self.seen[-1])), []
        for coding, seen in zip(self.codings[::-1], self.seen[::-1], strict=True):
            numbers, own = np.divmod(seen.to_numpy()[numbers], len(coding.levels))
            levels.append(own)
        return np.transpose(levels[::-1])

    @property
    def keys(self) -> pd.DataFrame:
        """A row for each stratum, with its level of each variable."""
        return self.keys_of(self.levels)

    def keys_of(self, levels: np.ndarray) -> pd.DataFrame:
        """The same for some rows and leading columns of `levels`."""
        pairs = zip(self.codings, levels.T, strict=False)
        return pd.DataFrame({c.source.label: np.array(c.levels, object)[own] for c, own in pairs})

    def numbers(self, columns: Columns, rows: np.ndarray | None) -> np.ndarray:
        """Each row's stratum, or -1 if a variable is missing."""
        numbers, missing = np.zeros(1, np.int64), np.zeros(1, bool)
        for coding, seen in zip(self.codings, self.seen, strict=True):
            own = coding.positions(columns, rows)
            missing = missing | np.isnan(own)
            combined = numbers * len(coding.levels) + np.where(missing, -1, own).astype(np.int64)
            numbers = np.where(missing, -1, seen.get_indexer(combined))
        names = " and ".join(f"`{variable.label}`" for variable in self.variables)
        refuse_rows(
            (numbers < 0) & ~missing & (True if rows is None else rows),
            f"The combination of {names} is one that the fit has not seen",
            "Each combination has a curve of its own, so it needs rows in the fit.",
        )
        return np.asarray(numbers, np.int32)


def _levels(variable: Expression, columns: Columns, rows: np.ndarray) -> Levels:
    if variable.function in ("C", "factor"):
        factor = learn(variable, columns, rows)
        assert isinstance(factor, Levels)
        return factor
    values = as_labels(variable.evaluate(columns))
    check_levels(values, variable.label)
    return Levels(variable, values[rows].used())
