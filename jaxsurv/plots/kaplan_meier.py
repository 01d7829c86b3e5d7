"""Kaplan-Meier curves above a table of the numbers at risk."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.plots import canvas, ribbons

_MOST_CURVES, _MOST_MARKS, _MOST_STEPS = 12, 500, 5000
_LINE = 14  # The height of a row of the table, in points.


class Curve(NamedTuple):
    name: str
    #: The start and the end of follow-up.
    span: tuple[float, float]
    time: np.ndarray
    #: Survival and its two limits, at each time.
    values: np.ndarray
    censored: np.ndarray
    median: float


class Labels(NamedTuple):
    legend: str
    time: str
    test: Any
    level: float | None
    risk: bool
    #: Whether the ticks are the user's, and so also set the limits.
    own_ticks: bool


def check_count(curves: int) -> None:
    if curves > _MOST_CURVES:
        raise ValueError(
            f"This figure can show {_MOST_CURVES} curves, not {curves}. Use fewer groups, or "
            "survival(times).plot()."
        )


def ticks(curves: Sequence[Curve]) -> np.ndarray:
    """Round times that lie within follow-up."""
    from matplotlib.ticker import MaxNLocator

    start, end = _extent(curves)
    values = np.array(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(start, end))
    return values[(values >= start) & (values <= end)]


def _extent(curves: Sequence[Curve]) -> tuple[float, float]:
    return min(curve.span[0] for curve in curves), max(curve.span[1] for curve in curves)


def figure(
    curves: Sequence[Curve],
    times: np.ndarray,
    at_risk: np.ndarray | None,
    labels: Labels,
    *,
    ax: Any,
    save: str | Path | None,
) -> Any:
    """Draw for `KaplanMeierFit.plot`."""
    rows = 0 if at_risk is None else len(curves) + 1.5
    axes = canvas.make_axes(ax, 1, height=4.2 + rows * _LINE / 72)
    own, colours = axes[0], canvas.colours(range(len(curves)))
    start, end = times[[0, -1]] if labels.own_ticks and len(times) > 1 else _extent(curves)
    lines = [_draw(own, *each, labels, start) for each in zip(curves, colours, strict=True)]
    own.set_xticks(times)
    own.set(xlim=(start, end + (end - start) / 100), xlabel=canvas.plain(labels.time))
    own.set(ylim=(0, 1.02), ylabel="Risk" if labels.risk else "Survival")
    if labels.legend:
        own.legend(lines, [curve.name for curve in curves], title=labels.legend, frameon=False)
    notes: list[Any] = [labels.test, labels.level and canvas.describe_levels([labels.level])]
    canvas.note(own, "; ".join(filter(None, notes)))
    if at_risk is not None:
        _table(own, times, at_risk, [curve.name for curve in curves], colours)
    return canvas.finish(axes, save, own_figure=ax is None)


def _draw(axes: Any, curve: Curve, colour: Any, labels: Labels, start: float) -> Any:
    time = np.concatenate([curve.span[:1], curve.time, curve.span[1:]])
    values = np.hstack([np.ones((3, 1)), curve.values])
    values = np.hstack([values, values[:, -1:]])
    # A step without limits, where the curve reaches 0, still ends the band of the one before it.
    values[1:, 1:] = np.where(np.isnan(values[1:, 1:]), values[:1, 1:], values[1:, 1:])
    values = 1 - values if labels.risk else values
    if len(curve.censored) <= _MOST_MARKS:
        heights = values[0, np.searchsorted(curve.time, curve.censored, "right")]
        axes.plot(curve.censored, heights, "|", color=colour, markersize=6, markeredgewidth=0.9)
    if len(time) > 2 * _MOST_STEPS:  # Steps far narrower than a pixel are merged.
        column = ((time - time[0]) / np.ptp(time) * _MOST_STEPS).astype(int)
        kept = np.append([0], np.flatnonzero(np.diff(column, append=-1)))
        time, values = time[kept], values[:, kept]
    if np.isfinite(curve.median):
        ribbons.mark_median(axes, start, curve.median, colour)
    return ribbons.draw(axes, time, values[0], [values[1:]] * bool(labels.level), colour, True)[0]


def _table(
    axes: Any, times: np.ndarray, counts: np.ndarray, names: list[str], colours: list[Any]
) -> None:
    """Text that hangs below the axes, so that it lines up with their ticks at any size."""
    texts = [
        [f"{n:.0f}" if n % 1 < 1e-6 or n >= 100 else f"{n:.1f}" for n in row] for row in counts
    ]
    margin = -8 - 3.2 * max(len(row[0]) for row in texts)

    def write(text: str, x: float, coordinates: str, shift: float, row: int, **style: Any) -> None:
        place = {"xytext": (shift, -44 - _LINE * row), "textcoords": "offset points"}
        where = (coordinates, "axes fraction")
        axes.annotate(
            text, (x, 0), xycoords=where, va="center", annotation_clip=False, **place, **style
        )

    write("Number at risk", 0, "axes fraction", margin + 8, 0, ha="left", weight="bold")
    for row, (name, colour, own) in enumerate(zip(names, colours, texts, strict=True), 1):
        write(name, 0, "axes fraction", margin, row, ha="right", color=colour)
        for time, text in zip(times, own, strict=True):
            # The names and the last column already take up the table's room.
            write(text, time, "data", 0, row, ha="center", in_layout=time == times[-1])
