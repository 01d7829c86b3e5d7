"""Figures that hold a model against its data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.plots import canvas, ribbons

_MOST_STEPS, _REACH = 2000, 1.959964


class Panel(NamedTuple):
    name: str
    span: tuple[float, float]
    #: It has `time`, `survival`, `error` and `name`.
    observed: Any
    #: Each model's times and survival.
    fitted: Mapping[str, tuple[np.ndarray, np.ndarray]]
    #: Like `observed`, from simulated data.
    replicated: Sequence[Any] = ()


def _steps(observed: Any, span: tuple[float, float]) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """Times and survival from one end of the span to the other, and any 95% band."""
    count = len(observed.time)
    kept = np.unique(np.linspace(0, count - 1, min(count, _MOST_STEPS)).round().astype(int))
    time = np.concatenate([span[:1], observed.time[kept], span[1:]])
    values = observed.survival[kept][None]
    if observed.error is not None:
        with np.errstate(all="ignore"):
            power = np.exp(_REACH * observed.error[kept] / np.log(values[0]))
        values = np.vstack([values, values ** (1 / power), values**power])
    values = np.hstack([np.ones((len(values), 1)), values])
    values = np.hstack([values, values[:, -1:]])
    return time, values[0], [values[1:]] * (len(values) > 1)


def curves(title: str, panels: Sequence[Panel], *, ax: Any, save: str | Path | None) -> Any:
    """Draw for `plot_fit` and `plot_predictive_check`."""
    axes, start = canvas.make_axes(ax, len(panels)), panels[0].span[0]
    for own, panel in zip(axes, panels, strict=True):
        lines = {}
        for curve in panel.replicated:
            style = {"color": canvas.colours([0])[0], "alpha": 0.25, "linewidth": 0.7}
            (lines["Simulated"],) = own.step(*_steps(curve, panel.span)[:2], where="post", **style)
        time, survival, bands = _steps(panel.observed, panel.span)
        name = panel.observed.name + ", 95% band" * len(bands)
        (lines[name],) = ribbons.draw(own, time, survival, bands, "0.2", steps=True)
        lines[name].set_linewidth(1.3)
        for position, (name, curve) in enumerate(panel.fitted.items()):
            colour = canvas.colours(range(len(panel.fitted)))[position]
            (lines[canvas.plain(name)],) = own.plot(*curve, color=colour, linewidth=1.8)
        if len(panels) > 1:
            own.set_title(canvas.plain(f"{title}: {panel.name}" if title else panel.name))
        own.set(xlabel="Time", ylim=(0, 1.01))
        own.margins(x=0)
        if own is axes[0]:
            own.legend(lines.values(), lines, frameon=False)
    axes[0].set_ylabel(f"Survival, given survival to {start:.4g}" if start else "Survival")
    return canvas.finish(axes, save, own_figure=ax is None)


def cox_snell(observed: Any, *, ax: Any, save: str | Path | None) -> Any:
    """Draw for `plot_residuals`."""
    axes, end = canvas.make_axes(ax, 1), observed.time.max()
    time, survival, bands = _steps(observed, (0, end))
    with np.errstate(divide="ignore"):
        total, bands = -np.log(survival), [-np.log(band) for band in bands]
    ribbons.draw(axes[0], time, total, bands, canvas.colours([0])[0], steps=True)
    axes[0].axline((0, 0), slope=1, color="0.15", linestyle="--", linewidth=1)
    top = 1.05 * max(end, total[np.isfinite(total)].max())
    axes[0].set(xlim=(0, 1.02 * end), xlabel="Cox-Snell residual")
    axes[0].set(ylim=(0, top), ylabel="Cumulative hazard of the residuals")
    canvas.note(axes[0], observed.name + "; 95% band" * len(bands))
    return canvas.finish(axes, save, own_figure=ax is None)
