"""Curves over time, with ribbons."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurv.plots import canvas

_MOST_RIBBONS, _MOST_CURVES = 12, 5000


def curves(
    estimate: canvas.Plottable,
    levels: float | Sequence[float],
    medians: np.ndarray | None,
    *,
    bounded: bool,
    steps: bool,
    panels: bool,
    ax: Any,
    save: str | Path | None,
) -> Any:
    """Draw for `Estimate.plot`. More than 12 curves are drawn as thin lines without ribbons."""
    assert estimate.points is not None
    count = len(estimate.curves)
    if count > (_MOST_RIBBONS if panels else _MOST_CURVES):
        raise ValueError(
            f"A figure can show {_MOST_CURVES} curves or {_MOST_RIBBONS} panels, not {count}. "
            "Plot fewer rows, or their average."
        )
    order, few = np.argsort(estimate.points), count <= _MOST_RIBBONS
    x, value = estimate.points.to_numpy()[order], estimate.value[:, order]
    levels = canvas.sorted_levels(levels) if few else []
    bands = [np.array(estimate.interval(level))[..., order] for level in levels]
    title, names = canvas.curve_names(estimate)
    axes, lines = canvas.make_axes(ax, count if panels else 1), []

    for i, colour in enumerate(canvas.colours(estimate.curves.index)):
        own = axes[i if panels else 0]
        lines += draw(own, x, value[i], [band[:, i] for band in bands], colour, steps, few)
        lines[-1].set_label(names[i])
        if medians is not None and x[0] <= medians[i] <= x[-1]:
            mark_median(own, x[0], medians[i], colour)
        if panels:
            own.set_title(names[i])

    for own in axes:
        own.set_xlabel("Time" if estimate.points.name == "time" else "Probability")
        own.margins(x=0)
        if estimate.neutral is not None:
            own.axhline(estimate.neutral, color="0.3", linestyle=":", linewidth=1)
        if bounded:
            own.set_ylim(0, 1.01)
    if estimate.neutral == 1 and not (value <= 0).any():
        ratio_scale(axes)
    axes[0].set_ylabel(canvas.plain(estimate.name))
    if few and title and not panels:
        axes[0].legend(lines, names, title=title, frameon=False)
    if levels:
        canvas.note(axes[-1], canvas.describe_levels(levels), inside=panels)
    return canvas.finish(axes, save, own_figure=ax is None)


def draw(
    axes: Any, x: Any, value: Any, bands: Sequence[Any], colour: Any, steps: bool, bold: bool = True
) -> list[Any]:
    """One curve and its ribbons."""
    for low, high in bands:
        alpha, step = 0.2 / len(bands) ** 0.4, "post" if steps else None
        axes.fill_between(x, low, high, color=colour, alpha=alpha, linewidth=0, step=step)
    style = "steps-post" if steps else "default"
    return axes.plot(x, value, color=colour, linewidth=1.8 if bold else 0.5, drawstyle=style)


def mark_median(axes: Any, start: float, median: float, colour: Any) -> None:
    """Dashed lines from both axes to where a curve crosses one half."""
    axes.plot([start, median, median], [0.5, 0.5, 0], color=colour, linestyle="--", linewidth=1)


def ratio_scale(axes: np.ndarray, which: str = "y") -> None:
    """A logarithmic axis, on which a ratio and its inverse are equally far from one."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

    for own in axes:
        own.set(**{f"{which}scale": "log"})
        axis = getattr(own, f"{which}axis")
        low, high = axis.get_view_interval()
        steps = (1,) if high / low > 300 else (1, 2, 5) if high / low > 8 else (1, 1.5, 2, 3, 5, 7)
        narrow = high / low < 2.5
        axis.set_major_locator(MaxNLocator(6) if narrow else LogLocator(subs=steps))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
