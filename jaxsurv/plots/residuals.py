"""Scaled Schoenfeld residuals over time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.plots import canvas, ribbons

_MOST_PANELS, _MOST_POINTS = 24, 3000


class Panel(NamedTuple):
    name: str
    p_value: float
    residuals: np.ndarray
    smooth: np.ndarray
    band: np.ndarray
    coefficient: float


def trends(time: np.ndarray, panels: Sequence[Panel], *, ax: Any, save: str | Path | None) -> Any:
    """Draw for `Proportionality.plot`. Of very many events, an evenly spread sample is shown."""
    if len(panels) > _MOST_PANELS:
        raise ValueError(
            f"A figure can show {_MOST_PANELS} coefficients. Choose some with `terms`."
        )
    axes = canvas.make_axes(ax, len(panels), height=4.2 if len(panels) == 1 else 3.2, share_y=False)
    shown = np.unique(np.linspace(0, len(time) - 1, _MOST_POINTS).astype(int))
    for own, panel in zip(axes, panels, strict=True):
        own.plot(time[shown], panel.residuals[shown], ".", color="0.55", markersize=3, alpha=0.6)
        band, colour = [panel.band[:, shown]], canvas.colours([0])[0]
        ribbons.draw(own, time[shown], panel.smooth[shown], band, colour, steps=False)
        own.axhline(panel.coefficient, color="0.15", linestyle="--", linewidth=1)
        title = f"{canvas.plain(panel.name)} (p = {panel.p_value:.2g})"
        own.set(title=title, xlabel="Time", ylabel="Log hazard ratio")
    return canvas.finish(axes, save, own_figure=ax is None)
