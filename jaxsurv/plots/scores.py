"""Figures of how well predictions did."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.plots import canvas


def _square(ax: Any, top: float, xlabel: str, ylabel: str) -> np.ndarray:
    axes = canvas.make_axes(ax, 1)
    axes[0].axline((0, 0), slope=1, color="0.3", linestyle=":", linewidth=1)
    limits = (-top / 100, 1.01 * top)
    axes[0].set(xlim=limits, ylim=limits, xlabel=xlabel, ylabel=ylabel, aspect="equal")
    return axes


def roc(false: Any, true: Any, *, ax: Any, save: str | Path | None) -> Any:
    axes = _square(ax, 1, "False positive rate", "True positive rate")
    axes[0].plot(false, true, color=canvas.colours([0])[0])
    return canvas.finish(axes, save, own_figure=ax is None)


def calibration(table: pd.DataFrame, time: float, *, ax: Any, save: str | Path | None) -> Any:
    top, colour = min(1, 1.1 * table.iloc[:, 1:].max().max()), canvas.colours([0])[0]
    axes = _square(ax, top, f"Predicted risk by {time:g}", "Observed risk (Kaplan-Meier)")
    axes[0].vlines(table.predicted, table.conf_low, table.conf_high, color=colour, linewidth=1)
    axes[0].plot(table.predicted, table.observed, "o", color=colour)
    canvas.note(axes[0], canvas.describe_levels([0.95]))
    return canvas.finish(axes, save, own_figure=ax is None)


def landmarks(table: pd.DataFrame, *, ax: Any = None, save: str | Path | None = None) -> Any:
    """Scores by landmark, with a panel for each metric and a line for each model and horizon.

    Args:
        table: From `js.validate`, or from `js.cross_validate`, whose folds are averaged.
        ax: Matplotlib axes to draw in, one for each metric.
        save: A file to write the figure to.
    """
    if "landmark" not in table or table.time.isna().all():
        raise ValueError("This figure needs scores at `landmarks` and `times`.")
    table = table.dropna(subset="time")
    keys = ["model"] * (table.get("model", pd.Series()).nunique() > 1) + ["time"]
    metrics, lines = table.groupby("metric", sort=False), {}
    axes = canvas.make_axes(ax, len(metrics), share_y=False)
    for own, (metric, rows) in zip(axes, metrics, strict=True):
        curves = rows.groupby(keys, sort=False)
        for colour, (key, curve) in zip(canvas.colours(range(len(curves))), curves, strict=True):
            folds = curve.dropna(subset="estimate").groupby("landmark")
            mean, errors = folds.estimate.mean(), folds.std_error
            reach = 1.959964 * errors.apply(np.linalg.norm) / errors.size()
            own.fill_between(mean.index, mean - reach, mean + reach, color=colour, alpha=0.15, lw=0)
            (lines[", ".join(map(canvas.plain, key))],) = own.plot(mean, "o-", color=colour)
        own.set(
            xlabel="Landmark", ylabel=metric.upper() if len(metric) < 4 else metric.capitalize()
        )
    axes[0].legend(lines.values(), lines, title=", ".join([*keys[:-1], "horizon"]), frameon=False)
    canvas.note(axes[-1], canvas.describe_levels([0.95]))
    return canvas.finish(axes, save, own_figure=ax is None)
