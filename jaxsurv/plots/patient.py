"""One subject's markers up to a landmark, beside its risk after it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.plots import canvas, ribbons

_MOST_HORIZONS = 50


class Marker(NamedTuple):
    name: str
    measured: np.ndarray
    smoothed: np.ndarray | None


def patient(
    title: str,
    clock: str,
    visits: np.ndarray,
    markers: Sequence[Marker],
    landmark: float,
    risk: Any,
    level: float,
    save: str | Path | None,
) -> Any:
    """Draw for `plot_patient`. A few horizons get points with bars instead of a curve."""
    size = (9.5 if markers else 6.4, max(4.2, 1.7 * len(markers)))
    figure = canvas.plt.figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(max(1, len(markers)), 1 + bool(markers))
    axes: list[Any] = []
    blue, red = canvas.colours([0, 1])
    for row, marker in enumerate(markers):
        axes.append(own := figure.add_subplot(grid[row, 0], sharex=axes[0] if axes else None))
        own.plot(visits, marker.measured, "o", color="0.35", fillstyle="none", label="Measured")
        if marker.smoothed is not None:
            own.plot(visits, marker.smoothed, ".-", color=blue, label="Smoothed from the past")
        own.axvline(landmark, color="0.3", linestyle=":", linewidth=1)
        own.set_ylabel(canvas.plain(marker.name))
        own.tick_params(labelbottom=row == len(markers) - 1)
    if axes:
        axes[0].legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderpad=0)
        axes[-1].set_xlabel(canvas.plain(clock))

    axes.append(own := figure.add_subplot(grid[:, -1]))
    x, value, band = risk.points.to_numpy(), risk.value[0], np.array(risk.interval(level))[:, 0]
    if len(x) > _MOST_HORIZONS:
        ribbons.draw(own, x, value, [band], red, risk.is_stepped)
        own.margins(x=0)
    else:
        own.errorbar(x, value, np.abs(band - value), fmt="o", color=red, capsize=4)
        own.set_xlim(0, 1.1 * x.max())
    since = f"Time since {canvas.plain(clock)} {landmark:g}"
    own.set(xlabel=since, ylabel="Risk", ylim=(0, min(1.01, 1.3 * own.get_ylim()[1])))
    canvas.note(own, canvas.describe_levels([level]))
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    figure.suptitle(canvas.plain(title))
    return canvas.finish(np.array(axes), save, own_figure=True)
