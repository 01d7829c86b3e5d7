"""Errors and warnings that say what is wrong, where, and what to do."""

import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

_SHOWN, _MOST_VALUES = 6, 2**29
_FEWER = "Ask for fewer rows or times, or for summaries of the draws, which are computed in pieces."


class JaxsurvWarning(UserWarning):
    """A result was returned, but something about it needs the analyst's attention."""


class Absent:
    """Stands for the fitted rows of a model that was saved without them."""

    def __init__(self, robust: bool = False) -> None:
        #: Whether the fit has sandwich errors, which is known without the rows.
        self.robust = robust

    @staticmethod
    def error(what: str = "This") -> ValueError:
        return ValueError(
            f"{what} needs the fitted rows, and the model was saved without them. Pass a table if "
            "you can, or save the model with rows=True."
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise self.error()


def warn(message: str) -> None:
    """Warn at the first caller outside this package."""
    package, frame, level = Path(__file__).parent, inspect.currentframe(), 1
    while frame is not None and (
        Path(frame.f_code.co_filename).is_relative_to(package)
        or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, JaxsurvWarning, stacklevel=level)


def listing(values: Iterable[Any], total: int | None = None) -> str:
    """The first few values, and how many more there are."""
    plain = [v.item() if isinstance(v, np.generic) else v for v in values]
    shown = [f"{v:.10g}" if isinstance(v, float) else repr(v) for v in plain[:_SHOWN]]
    rest = (total or len(plain)) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")


def check_size(shape: tuple[int, ...], remedy: str = _FEWER) -> None:
    """Refuse an array that is too large to hold."""
    if (cells := np.prod(shape, dtype=float)) > _MOST_VALUES:
        raise ValueError(
            f"An array of {' x '.join(map(str, shape))} values takes {cells * 8e-9:.1f} GB; the "
            f"limit is {_MOST_VALUES:,} values. {remedy}"
        )


def refuse_rows(bad: np.ndarray, problem: str, remedy: str, values: Any = None) -> None:
    """Raise a `ValueError` that names the rows where `bad` holds, if there are any.

    Rows run along the last axis and are counted from 1.
    """
    if not bad.any():
        return
    where = np.nonzero(np.atleast_1d(bad))
    count = where[-1].size
    rows = f"row{'s' * (count > 1)} {listing(where[-1][:_SHOWN] + 1, count)} (counting from 1)"
    if values is not None:
        found = np.broadcast_to(np.atleast_1d(values), np.atleast_1d(bad).shape)[where]
        rows += f", found {listing(dict.fromkeys(found[:_SHOWN].tolist()))}"
    raise ValueError(f"{problem} in {rows}. {remedy}")
