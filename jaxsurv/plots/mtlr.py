"""MTLR's weights over time, and a network's losses."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.messages import listing
from jaxsurv.plots import canvas, ribbons

_USUAL_PANELS, _MOST_PANELS = 12, 24


def weights(estimate: Any, terms: Any, levels: Any, *, ax: Any, save: str | Path | None) -> Any:
    """Draw for `plot_weights`."""
    names, value = list(estimate.curves.term), estimate.value
    if terms is None:
        shown = np.sort(np.argsort(-np.abs(value).sum(axis=1))[:_USUAL_PANELS]).tolist()
    else:
        terms = np.ravel(terms).tolist()
        if not (set(terms) <= set(names) and 0 < len(terms) <= _MOST_PANELS):
            raise ValueError(
                f"`terms` takes 1 to {_MOST_PANELS} of {listing(names)}; got {listing(terms)}."
            )
        shown = [names.index(term) for term in terms]
    levels, x = canvas.sorted_levels(levels), estimate.points.to_numpy()
    bands = [np.array(estimate.interval(level)) for level in levels]
    axes = canvas.make_axes(ax, len(shown), height=4.2 if len(shown) == 1 else 2.8)
    for own, term in zip(axes, shown, strict=True):
        colour = canvas.colours([0])[0]
        (line,) = ribbons.draw(
            own, x, value[term], [band[:, term] for band in bands], colour, False
        )
        line.set(marker="o", markersize=3)
        own.axhline(0, color="0.3", linestyle=":", linewidth=1)
        own.set(title=canvas.plain(names[term]), xlabel="Cut", ylabel="Weight per SD")
    if levels:
        canvas.note(axes[-1], canvas.describe_levels(levels), inside=True)
    return canvas.finish(axes, save, own_figure=ax is None)


def losses(history: pd.DataFrame, best: int, *, ax: Any, save: str | Path | None) -> Any:
    """Draw for `plot_history`."""
    axes = canvas.make_axes(ax, 1)
    for name, colour in zip(history, canvas.colours([0, 1]), strict=False):
        axes[0].plot(history.index, history[name], ".-", color=colour, label=name.capitalize())
    axes[0].axvline(best, color="0.3", linestyle=":", linewidth=1, label=f"Kept: epoch {best}")
    axes[0].set(xlabel="Epoch", ylabel="Mean negative log-likelihood")
    axes[0].xaxis.get_major_locator().set_params(integer=True)
    axes[0].legend(frameon=False)
    return canvas.finish(axes, save, own_figure=ax is None)
