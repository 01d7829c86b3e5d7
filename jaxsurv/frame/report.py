"""How results print."""

import html
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from jaxsurv.frame.uncertainty import normal_quantile

_FORMATS = {"r_hat": "{:.3f}", "ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "p_value": "{:.2g}"}
_MOST_ROWS = 200


class Saved:
    """A fit that has a file format."""

    def save(self, path: str | Path, rows: bool = False) -> None:
        """Write one file that `js.load` reads. An earlier file is replaced only by a whole one.

        Args:
            path: Any name will do; the manual's end in `.jaxsurv`.
            rows: Whether to keep the fitted rows, which residuals, checks, the bootstrap, LOO and
                predictions without a table need.
        """
        from jaxsurv.frame.saving.files import save

        save(self, path, rows)


class Report(ABC):
    """A result that prints as some lines of text above a table."""

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The table."""

    @abstractmethod
    def _heading(self) -> list[str]:
        """The lines."""

    def _table(self) -> pd.DataFrame:
        return self.summary()

    def _shown(self) -> pd.DataFrame:
        table = self._table()
        table = table.rename_axis(None) if table.index.name == "term" else table

        def spell(name: str) -> pd.Series:
            whole = table[name].dtype.kind == "i" or (table[name] % 1 == 0).all()
            return table[name].map(_FORMATS.get(name, "{:.10g}" if whole else "{:.4g}").format)

        return pd.DataFrame({name: spell(name) for name in table}).where(table.notna(), "")

    def __repr__(self) -> str:
        shown = self._shown()
        table = [] if shown.empty else ["", shown.to_string(max_rows=_MOST_ROWS)]
        return "\n".join([*self._heading(), *table])

    def _repr_html_(self) -> str:
        heading = "<br>".join(map(html.escape, self._heading()))
        body = f"<p>{heading}</p>{self._shown().to_html(max_rows=_MOST_ROWS)}"
        # The classes stop MathJax from reading `$` in a name as the start of mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def wald_table(estimate: pd.Series, error: np.ndarray, level: float) -> pd.DataFrame:
    """Estimates with Wald tests and intervals."""
    value, reach = estimate.to_numpy(), normal_quantile(level) * error
    columns = {
        "estimate": value,
        "std_error": error,
        "statistic": value / error,
        "p_value": 2 * ndtr(-np.abs(value / error)),
        "conf_low": value - reach,
        "conf_high": value + reach,
    }
    return pd.DataFrame(columns, estimate.index)


def chi_square_table(tests: Mapping[str, tuple[float, int]], name: str) -> pd.DataFrame:
    """Tests by name, from each one's statistic and degrees of freedom."""
    table = pd.DataFrame(tests.values(), pd.Index(tests, name=name), ["statistic", "df"])
    return table.assign(p_value=chdtrc(table.df, table.statistic))
