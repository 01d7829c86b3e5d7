"""The figures of a simulation study."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsurv.plots import canvas

MAX_PANELS, MAX_CURVES, _MOST_LINES = 24, 30, 1000


class Zip(NamedTuple):
    """One method's successful replicates in one scenario."""

    method: str
    settings: pd.DataFrame
    level: float
    estimate: np.ndarray
    std_error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    truth: np.ndarray


def zips(panels: list[Zip], term: str, *, ax: Any, save: str | Path | None) -> Any:
    """Draw for `plot_zip`."""
    if not 0 < len(panels) <= MAX_PANELS:
        raise ValueError(
            f"A zip plot has 1 to {MAX_PANELS} panels, and this one would have {len(panels)}. "
            "Choose a `method`, or some `scenarios` by their numbers."
        )
    axes, colours = canvas.make_axes(ax, len(panels), height=3.4), np.array(canvas.colours([0, 1]))
    for own, panel in zip(axes, panels, strict=True):
        error, low, high = (a - panel.truth for a in (panel.estimate, panel.low, panel.high))
        missed, count = (low > 0) | (high < 0), len(error)
        with np.errstate(divide="ignore", invalid="ignore"):
            order = np.lexsort((error / np.where(error > 0, error - low, error - high), missed))
        ranks = np.unique(np.linspace(0, count - 1, _MOST_LINES).round().astype(int))
        rows, width = order[ranks], max(0.3, 150 / len(ranks))
        lines = {"colors": colours[missed[rows].astype(int)], "linewidth": min(width, 2)}
        own.hlines(100 * (ranks + 0.5) / count, low[rows], high[rows], **lines)
        own.axvline(0, color="#F0E442", linewidth=1.2)
        own.axhline(100 * panel.level, color="black", linestyle=":", linewidth=1)
        share = 1 - missed.mean()
        spread = np.sqrt(share * (1 - share) / count)
        pairs = ((name, a.iloc[0]) for name, a in panel.settings.items())
        settings = (" = ".join(map(canvas.plain, pair)) for pair in pairs)
        title = ", ".join([canvas.plain(panel.method), *settings])
        own.set_title(
            f"{title}\n{share:.1%} cover (MCSE {spread:.1%})", fontsize="medium", wrap=True
        )
        own.set_ylim(0, 100)
    for own in axes[-4:]:
        own.set_xlabel(
            f"{canvas.describe_levels([panels[0].level])} of {canvas.plain(term)} - truth"
        )
    for own in axes[::4]:
        own.set_ylabel("Centile of the distance from the truth")
    return canvas.finish(axes, save, own_figure=ax is None)


def power(
    table: pd.DataFrame, x: str, others: list[str], term: str, level: float, *, ax: Any, save: Any
) -> Any:
    """Draw for `plot_power`, with a curve for each combination of `others`."""
    others = [name for name in others if table[name].nunique(dropna=False) > 1] or ["method"]
    curves = [rows for _, rows in table.groupby(others, sort=False, dropna=False)]
    if len(curves) > MAX_CURVES:
        raise ValueError(
            f"{others} make {len(curves)} curves, and the limit is {MAX_CURVES}. Choose a "
            "`method`, or draw some rows of `summary()` yourself."
        )
    axes = canvas.make_axes(ax, 1)
    title, names = canvas.names_of(pd.concat([rows[others][:1] for rows in curves]))
    numeric = pd.api.types.is_numeric_dtype(table[x])
    # Open markers of different shapes show curves that coincide.
    styles = zip(canvas.colours(range(len(curves))), itertools.cycle("osD^v"), strict=False)
    for rows, name, (colour, marker) in zip(curves, names, styles, strict=True):
        rows = rows.sort_values(x) if numeric else rows
        places = rows[x] if numeric else list(map(canvas.plain, rows[x]))
        style = {"color": colour, "marker": marker, "fillstyle": "none", "label": name}
        axes[0].errorbar(places, rows["power"], 1.96 * rows["power_mcse"], **style)
    axes[0].axhline(1 - level, color="0.3", linestyle=":", linewidth=1)
    ylabel = f"Power for {canvas.plain(term)} at the {100 - 100 * level:g}% level"
    axes[0].set(xlabel=canvas.plain(x), ylabel=ylabel, ylim=(0, 1.02))
    axes[0].legend(title=title, frameon=False)
    canvas.note(axes[0], "Bars: 95% Monte Carlo intervals")
    return canvas.finish(axes, save, own_figure=ax is None)
