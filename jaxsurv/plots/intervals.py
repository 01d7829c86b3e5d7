"""Single numbers with their intervals and posterior densities."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurv.plots import canvas

_MOST_ROWS = 100


def compare(
    estimates: Mapping[str, canvas.Plottable],
    levels: float | Sequence[float] = (0.5, 0.95),
    *,
    ax: Any = None,
    save: str | Path | None = None,
) -> Any:
    """Estimates side by side on one scale, with a density for each that is a posterior.

    Args:
        estimates: By panel title. Each has one value for a curve, as a median does.
        levels: Of the intervals; narrower ones are drawn thicker.
        ax: Matplotlib axes to draw in, one for each estimate.
        save: A file to write the figure to.

    Example:
        >>> js.plots.compare({"Common shape": a.median(), "Shape by arm": b.median()})
    """
    for estimate in estimates.values():
        if len(estimate.curves) > _MOST_ROWS or (
            estimate.points is not None and len(estimate.points) > 1
        ):
            raise ValueError(
                f"Each estimate must be at a single time, for up to {_MOST_ROWS} curves."
            )
    rows = list(
        dict.fromkeys(n for each in estimates.values() for n in canvas.curve_names(each)[1])
    )
    levels = canvas.sorted_levels(levels)
    axes = canvas.make_axes(ax, len(estimates), height=max(3.2, 1.5 + 0.25 * len(rows)))
    for own, (title, estimate) in zip(axes, estimates.items(), strict=True):
        key, names = canvas.curve_names(estimate)
        y = np.array([-rows.index(name) for name in names])
        if estimate.draws is not None:
            draws, colours = (
                estimate.draws.reshape(-1, len(y)),
                canvas.colours(estimate.curves.index),
            )
            for each in zip(draws.T, y, colours, strict=True):
                _density(own, *each)
        for rank, level in enumerate(levels):
            own.hlines(
                y, *map(np.ravel, estimate.interval(level)), color="0.15", linewidth=1.2 + 2 * rank
            )
        own.plot(np.ravel(estimate.value), y, "o", color="white", markeredgecolor="0.15")
        if estimate.neutral is not None:
            own.axvline(estimate.neutral, color="0.3", linestyle=":", linewidth=1)
        at = "" if estimate.points is None else f" at {estimate.points.name} {estimate.points[0]:g}"
        note = f"\n({canvas.describe_levels(levels)})" if levels else ""
        own.set(title=canvas.plain(title), xlabel=canvas.plain(estimate.name) + at + note)
        own.set_yticks(-np.arange(len(rows)), rows)
        own.set_ylim(0.6 - len(rows), 0.9)
        axes[0].set_ylabel(key)
    return canvas.finish(axes, save, own_figure=ax is None)


def _density(axes: Any, draws: np.ndarray, base: float, colour: Any) -> None:
    from scipy.stats import gaussian_kde

    if np.isfinite(draws).all() and np.ptp(draws) > 0:
        low, high = np.quantile(draws, [0.001, 0.999])
        x = np.linspace(low, high, 200)
        height = gaussian_kde(draws)(x)
        axes.fill_between(
            x, base, base + 0.8 * height / height.max(), color=colour, alpha=0.5, linewidth=0
        )
