"""Data sets that are simulated from a posterior, and censored as the fitted rows were."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxsurv.frame.observed import Group, Observed, groups_of
from jaxsurv.messages import check_size
from jaxsurv.nonparametric.censoring import Censoring, just_before
from jaxsurv.outcome import Surv


def plot_predictive_check(
    self: Any,
    by: Any = None,
    *,
    draws: int = 50,
    start: float | None = None,
    seed: int = 0,
    ax: Any = None,
    save: str | Path | None = None,
) -> Any:
    """The Kaplan-Meier curve among those of data sets that are simulated from some draws.

    Each row keeps its covariates, its entry and its censoring time. A row with an event draws
    that time from the rows that were censored later. `by`, `start`, `ax` and `save` are as in
    `plot_fit`.
    """
    from jaxsurv.plots.checks import Panel, curves

    if not 0 < draws <= min(1000, self.result.diverging.size):
        raise ValueError(f"`draws` is from 1 to 1000, and at most all of them; got {draws}.")
    (title, groups), rng = groups_of(self, by, start), np.random.default_rng(seed)
    panels = [
        Panel(g.name, g.span, Observed.of(g.y, g.weights), {}, _replicated(self, g, draws, rng))
        for g in groups
    ]
    return curves(title, panels, ax=ax, save=save)


def _replicated(
    posterior: Any, group: Group, draws: int, rng: np.random.Generator
) -> list[Observed]:
    """The group's curve in data sets that are simulated from some draws, and censored."""
    y, entry = group.y, np.zeros(len(group.y)) if group.y.entry is None else group.y.entry
    counts = np.where(np.all(group.weights % 1 == 0), group.weights, 1).astype(int)
    check_size((8, int(counts.sum()), draws))
    copies = np.repeat(np.arange(len(y)), counts)
    lifetimes = np.empty((len(copies), draws))
    for some, curves in posterior._blocks(group.rows[copies], draws):
        law = curves.distr
        law = law.members[:, :draws]
        totals = law.cumulative_hazard(entry[copies[some], None])
        lifetimes[some] = law.inverse_cumulative_hazard(totals + rng.exponential(size=totals.shape))
    ends = _censoring_times(y[copies], entry[copies], draws, rng)
    weights, entry = (
        (group.weights / counts)[copies],
        None if y.entry is None else entry[copies],
    )
    return [
        Observed.of(Surv.unchecked(np.minimum(life, end), life <= end, entry), weights)
        for life, end in zip(lifetimes.T, ends.T, strict=True)
    ]


def _censoring_times(y: Surv, entry: np.ndarray, draws: int, rng: Any) -> np.ndarray:
    """Rows x draws. A row with an event draws one from the follow-up of those censored later."""
    followed = np.where(y.event, y.upper, y.lower) - entry
    censoring = Censoring.of(Surv.unchecked(followed, y.event), np.ones(len(y)))
    totals = censoring.at(just_before(followed))[:, None] + rng.exponential(size=(len(y), draws))
    drawn = censoring.time.take(np.searchsorted(censoring.total, totals), mode="clip")
    own = followed[:, None]
    return entry[:, None] + np.where(y.event[:, None], np.maximum(drawn, own), own)
