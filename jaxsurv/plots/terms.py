"""Figures with a row or a panel for each term."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.plots import canvas, ribbons


def forest(ratios: pd.DataFrame, level: float, *, ax: Any, save: str | Path | None) -> Any:
    """Draw for `plot_forest`, from a table of ratios and their limits."""
    axes = canvas.make_axes(ax, 1, height=1.3 + 0.32 * len(ratios))
    own, y, (value, low, high) = axes[0], -np.arange(len(ratios)), ratios.to_numpy().T
    own.axvline(1, color="0.3", linestyle=":", linewidth=1)
    own.hlines(y, low, high, color="0.15", linewidth=1.4)
    own.plot(value, y, "s", color=canvas.colours([0])[0], markersize=5)
    ribbons.ratio_scale(axes, "x")
    own.set_yticks(y, map(canvas.plain, ratios.index))
    name = ratios.columns[0].replace("_", " ").capitalize()
    own.set(ylim=(0.4 - len(y), 0.6), xlabel=f"{name} ({canvas.describe_levels([level])})")
    place = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": "small"}
    for height, row in zip(y, ratios.to_numpy(), strict=True):
        own.annotate("{:#.3g} ({:#.3g} to {:#.3g})".format(*row), (1.02, height), **place)
    return canvas.finish(axes, save, own_figure=ax is None)


def traces(values: np.ndarray, table: pd.DataFrame, diverging: Any, *, ax: Any, save: Any) -> Any:
    """Draw for `plot_trace`, from terms x chains x draws and the terms' summary."""
    axes = canvas.make_axes(ax, len(values), height=4.2 if len(values) == 1 else 2, share_y=False)
    colours = canvas.colours(range(values.shape[1]))
    for own, chains, (term, r_hat) in zip(axes, values, table.r_hat.items(), strict=True):
        for chain, colour in zip(chains, colours, strict=True):
            own.plot(chain, color=colour, linewidth=0.4, alpha=0.7)
        own.plot(np.nonzero(diverging)[1], chains[diverging], "x", color="black", markersize=4)
        own.set_title(f"{canvas.plain(term)} (R-hat {r_hat:.3f})", fontsize="medium")
        own.margins(x=0)
    for own in axes[-4:]:
        own.set_xlabel("Draw" + "; x is a divergence" * bool(diverging.any()))
    return canvas.finish(axes, save, own_figure=ax is None)
