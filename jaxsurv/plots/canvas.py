"""What all figures share: axes, colours, labels and saving."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

try:
    import matplotlib.pyplot as plt
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("Plots need matplotlib: pip install matplotlib") from error

#: Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


class Plottable(Protocol):
    """The parts of an `Estimate` that figures use."""

    @property
    def name(self) -> str: ...
    @property
    def curves(self) -> pd.DataFrame: ...
    @property
    def points(self) -> pd.Index | None: ...
    @property
    def neutral(self) -> float | None: ...
    @property
    def value(self) -> np.ndarray: ...
    @property
    def draws(self) -> np.ndarray | None: ...
    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]: ...


def plain(text: Any) -> str:
    """Text that matplotlib shows as it is: not as mathematics, and not hidden from a legend."""
    shown = (f"{text:g}" if isinstance(text, float) else str(text)).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown


def curve_names(estimate: Plottable) -> tuple[str, list[str]]:
    """What tells the curves apart, and the name of each."""
    return names_of(estimate.curves)


def names_of(keys: pd.DataFrame) -> tuple[str, list[str]]:
    """The same from a table with a row for each curve."""
    names = [", ".join(map(plain, row)) or "All" for row in keys.astype(object).to_numpy()]
    return ", ".join(map(plain, keys.columns)), names


def colours(positions: Any) -> list[Any]:
    """A colour for each curve's position, so that a contrast keeps the colours of its curves."""
    count = max(positions) + 1
    if count <= len(_COLOURS):
        return [_COLOURS[position] for position in positions]
    return list(plt.get_cmap("viridis")(0.9 * np.asarray(positions) / count))


def sorted_levels(levels: float | Sequence[float]) -> list[float]:
    """From the widest interval to the narrowest."""
    return sorted(np.atleast_1d(levels).tolist(), reverse=True)


def describe_levels(levels: Sequence[float]) -> str:
    return f"{' / '.join(f'{100 * level:g}' for level in sorted(levels))}% intervals"


def note(axes: Any, text: str, inside: bool = False) -> None:
    """Small print at the top right corner."""
    where = {"xycoords": "axes fraction", "ha": "right", "va": "top" if inside else "bottom"}
    axes.annotate(text, (1, 1), color="0.4", fontsize="small", **where)


def make_axes(ax: Any, count: int, height: float = 4.2, share_y: bool = True) -> np.ndarray:
    """The given axes, or a new figure with `count` panels that share their scales."""
    if ax is not None:
        if np.size(ax) != count:
            raise ValueError(f"This figure has {count} panels, but `ax` has {np.size(ax)}.")
        return np.ravel(ax)
    columns = min(count, 4)
    rows = -(-count // columns)
    size = (6.4 if count == 1 else 1 + 3.6 * columns, height * rows)
    _, grid = plt.subplots(
        rows,
        columns,
        figsize=size,
        sharex=True,
        sharey=share_y,
        squeeze=False,
        layout="constrained",
    )
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    for position in range(count, grid.size):
        grid.flat[position].remove()
        grid.flat[position - columns].tick_params(labelbottom=True)
    return grid.ravel()[:count]


def finish(axes: np.ndarray, save: str | Path | None, own_figure: bool) -> Any:
    """Save the figure if asked to, and return its axes."""
    if save is not None:
        figure = axes[0].figure
        Path(save).parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(save, dpi=150)
        if own_figure:
            plt.close(figure)
    return axes[0] if len(axes) == 1 else axes
