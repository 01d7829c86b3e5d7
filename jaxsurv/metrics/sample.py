"""The rows that are scored: checks of the arguments, and weights for censoring."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv.distributions.base import Distribution
from jaxsurv.inference.data import are_counts, check_weights, number_labels, one_per_row
from jaxsurv.messages import check_size, listing, refuse_rows
from jaxsurv.nonparametric.censoring import Censoring, just_before
from jaxsurv.numerics.precision import as_array, float_type, is_traced
from jaxsurv.numerics.segments import group_sums, rows_at, running_sum
from jaxsurv.numerics.sorting import order_within
from jaxsurv.numerics.threads import cores, in_threads
from jaxsurv.outcome import Surv, tolerance


class NotEstimable(ValueError):
    """The outcomes are valid, but do not determine the score."""


class Sample:
    """Outcomes with their weights and clusters, in NumPy's float64 unless something is traced."""

    def __init__(self, y: Any, weights: Any, cluster: Any, *others: Any) -> None:
        if not isinstance(y, Surv) or len(y.shape) != 1 or not len(y):
            raise TypeError("`y` must be a js.Surv(time, event) with one axis of rows.")
        self.traced = is_traced(y, weights, cluster, others)
        self.xp: Any = jnp if self.traced else np
        self.dtype = float_type(y, others) if self.traced else np.dtype(float)
        self.y = self.outcomes(y)
        weights = one_per_row(weights, "weights", len(y))
        if weights is not None and not is_traced(weights):
            check_weights(np.asarray(weights))
        self.weights = self.floats(np.ones(len(y)) if weights is None else weights)
        cluster = one_per_row(cluster, "cluster", len(y))
        self.cluster = None if cluster is None else number_labels(cluster, "cluster")

    def floats(self, values: Any) -> Any:
        return self.xp.asarray(as_array(values), self.dtype)

    def outcomes(self, y: Surv) -> Surv:
        return jax.tree.map(self.floats, y)

    def exact(self, what: str, entry: bool = False) -> Surv:
        """The outcomes, if they are exact or right-censored, and unless allowed have no entry."""
        y = self.y
        if y.has_intervals:
            raise ValueError(f"{what} needs exact or right-censored times. Use log_loss.")
        if y.entry is not None and not entry and (self.traced or y.entry.any()):
            raise ValueError(
                f"{what} cannot allow for delayed entry. Score the rows that are at risk at one "
                "time, on the time that remains; or use Harrell's concordance or log_loss."
            )
        return y if entry else Surv.unchecked(y.lower, y.event)

    def predicted(
        self, values: Any, name: str, *shapes: tuple[int, ...], bounded: bool = False
    ) -> Any:
        """Predictions of one of these shapes, without NaN; if `bounded`, from 0 to 1."""
        if (values := self.floats(values)).shape not in shapes:
            wanted = " or ".join(map(str, shapes))
            raise ValueError(f"`{name}` needs the shape {wanted}, but has {values.shape}.")
        if self.traced:
            return values
        low, high = self.each(lambda k: (values.min, values.max)[k](), 2)
        by_row, top = values.reshape(len(values), -1), 1 + 1e-6
        if np.isnan(low):
            remedy = "Drop those rows from the outcomes and the predictions, or fill in their data."
            refuse_rows(np.isnan(by_row).any(axis=1), f"`{name}` is NaN", remedy)
        if bounded and not 0 <= low <= high <= top:
            bad = ((by_row < 0) | (by_row > top)).any(axis=1)
            refuse_rows(bad, f"`{name}` is not from 0 to 1", "It is the probability of no event.")
        return values

    def ranking(self, crank: Any, times: Any = None) -> Any:
        """A value for each row; or with `times`, perhaps one for each row and time."""
        check_estimate(crank, "crank", ("Risk", "Hazard", "Cumulative hazard"), None)
        if times is not None and getattr(crank, "has_risks", isinstance(crank, Distribution)):
            crank = -self.probabilities(crank, times)
        shapes = [(len(self.y),)] + ([] if times is None else [(len(self.y), len(times))])
        return self.predicted(getattr(crank, "crank", crank), "crank", *shapes)

    def probabilities(self, survival: Any, times: Any) -> Any:
        """Rows x times."""
        rows, count = len(self.y), len(times)
        check_estimate(survival, "survival", ("Survival",), times)
        if hasattr(survival, "predictive"):
            survival = survival.predictive(np.asarray(times))
        elif isinstance(survival, Distribution):
            check_size((rows, count), "Score fewer rows or times.")
            survival = survival.with_axis().survival(times)
            survival = survival if np.ndim(survival) > 1 else self.xp.tile(survival, (rows, 1))
        shapes = [(rows, count)] + [(rows,)] * (count == 1)
        return self.predicted(survival, "survival", *shapes, bounded=True).reshape(rows, count)

    def defined(self, value: Any, *inputs: Any) -> Any:
        """NaN if traced input, which cannot be refused, is not valid."""
        if not self.traced:
            return value
        bad = [jnp.isnan(a).any() for a in (self.y.lower, *inputs)] + [(self.weights < 0).any()]
        return jnp.where(jnp.any(jnp.array(bad)), jnp.nan, value)

    def units(self, changes: Any, corrected: bool = True) -> Any:
        """Each independent unit's influence, from each row's weight times its derivative.

        Rows are along the last axis. If `corrected`, variances have the divisor n - 1.
        """
        xp, weights = self.xp, self.weights
        if self.cluster is None:
            repeats = xp.where(are_counts(weights), weights, weights > 0)
            changes, count = changes / xp.sqrt(xp.maximum(repeats, 1)), repeats.sum()
        else:
            size = len(weights) if self.traced else int(self.cluster.max()) + 1
            changes = group_sums(changes.T, self.cluster, size).T
            count = (group_sums(weights, self.cluster, size) > 0).sum().astype(self.dtype)
        return changes * xp.sqrt(count / xp.maximum(count - 1, 1)) if corrected else changes

    def each(self, function: Callable[[Any], Any], count: int) -> Any:
        """A function of 0, 1, ..., stacked along a first axis."""
        if self.traced:
            return jax.lax.map(function, jnp.arange(count))
        return np.array(in_threads(cores() if len(self.y) > 2**13 else 1, function, range(count)))


def check_estimate(given: Any, argument: str, names: tuple[str, ...], times: Any) -> None:
    """Refuse an `Estimate` of something else, or at other times."""
    if not hasattr(given, "points"):
        return
    if given.name not in names:
        raise ValueError(
            f"`{argument}` cannot be the {given.name!r}. Pass the predictions instead."
        )
    if times is not None and not np.array_equal(given.points, times):
        raise ValueError(f"`{argument}` is at {listing(given.points)}, not at {listing(times)}.")


class Weighting:
    """Inverse probabilities of being uncensored, by the left limit G(T-) and with deaths first."""

    def __init__(self, sample: Sample, what: str, train: Surv | None) -> None:
        self.sample, self.y, self._own, xp = sample, sample.exact(what), train is None, sample.xp
        source, weights = self.y, sample.weights
        if train is not None:
            source = Sample(train, None, None, sample.y).exact(what)
            weights = xp.ones_like(source.lower)
        self._censoring = Censoring.of(source, weights)
        last = xp.where(weights > 0, source.lower, 0).max()
        emptied = xp.any((source.lower == last) & ~source.event & (weights > 0))
        #: From this time on, G is 0.
        self.end = xp.where(emptied, last, np.inf)
        self.slack = 1 + tolerance(sample.dtype)
        if sample.traced:
            self._table  # noqa: B018  It must not first be needed inside a loop.

    def inverse(self, time: Any) -> Any:
        """1 / G(t)."""
        return self.sample.xp.exp(self._censoring.at(time))

    @functools.cached_property
    def cases(self) -> Any:
        """The weight that each row has once its event has happened."""
        xp, y = self.sample.xp, self.y
        inverse = xp.empty_like(y.lower)
        if self.sample.traced:
            inverse = self.inverse(just_before(y.lower))
        else:  # Sorted times are looked up many times faster.
            inverse[self._order] = self.inverse(just_before(y.lower[self._order]))
        return xp.where(y.event, self.sample.weights * inverse, 0)

    def horizons(self, times: Any, events: bool = False) -> tuple[Any, Any]:
        """The times as a vector, and 0 for each that can be scored or else NaN."""
        sample, xp, y = self.sample, self.sample.xp, self.y
        times = xp.atleast_1d(sample.floats(times))
        if times.ndim > 1 or not times.size or not (sample.traced or np.all(times >= 0)):
            raise ValueError(f"`times` must be one or more times from 0, got {times!r:.60}.")
        last = xp.minimum(xp.where(sample.weights > 0, y.lower, 0).max(), self.end)
        first = xp.where(y.event & (sample.weights > 0), y.lower, np.inf).min()
        late, early = ~(times * self.slack < last), (times * self.slack < first) & events
        if not sample.traced and late.any():
            who = "Nobody in `train`" if not self._own and last == self.end else "Nobody"
            raise NotEstimable(
                f"The score at {listing(times[late])} cannot be estimated. {who} is followed "
                f"beyond {last:g}, so choose earlier times."
            )
        if not sample.traced and early.any():
            raise NotEstimable(
                f"The score at {listing(times[early])} cannot be estimated, as there is no event "
                f"before {first:g}. Choose later times."
            )
        return times, xp.where(late | early, np.nan, 0 * times)

    @functools.cached_property
    def _order(self) -> Any:
        return order_within(self.y.lower)

    @functools.cached_property
    def _table(self) -> Any:
        """By time: the bounds of each row's ties, and the weights censored and at risk of it."""
        xp, order = self.sample.xp, self._order
        time, event, weights = (
            rows_at(a, order) for a in (self.y.lower, self.y.event, self.sample.weights)
        )
        first, stop = (
            xp.searchsorted(time, time / self.slack),
            xp.searchsorted(time, time * self.slack, "right"),
        )
        censored = xp.where(event, 0, weights)
        through = xp.pad(running_sum(censored), (1, 0))
        later = xp.pad(running_sum(weights, reverse=True), (0, 1))
        at_risk = later[stop] + through[stop] - through[first]
        return time, event, weights, censored, first, stop, xp.where(at_risk > 0, at_risk, np.inf)

    def from_censoring(self, shares: Any, horizon: Any) -> Any:
        """Each row's influence through G, given the derivative by the log of each row's weight."""
        if not self._own:
            return 0
        xp, order = self.sample.xp, self._order
        time, event, weights, censored, first, stop, at_risk = self._table
        later = xp.pad(running_sum(rows_at(shares, order), reverse=True), (0, 1))
        gain = xp.where(time <= horizon * self.slack, later[stop], 0) / at_risk
        expected = xp.pad(running_sum(gain * censored / at_risk), (1, 0))
        changes = censored * gain - weights * expected[xp.where(event, first, stop)]
        return group_sums(changes, order, len(order))
