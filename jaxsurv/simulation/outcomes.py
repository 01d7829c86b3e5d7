"""Event times, as a study with censoring, delayed entry or inspections sees them."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution
from jaxsurv.messages import refuse_rows
from jaxsurv.numerics.compiling import jit
from jaxsurv.numerics.precision import (
    as_array,
    draws_in_float64,
    float_type,
    is_traced,
    keeps_float64,
)
from jaxsurv.numerics.roots import increasing_root
from jaxsurv.outcome import Surv

_NODES, _GOLDEN = 2048, (math.sqrt(5) - 1) / 2


class _Watch(NamedTuple):
    """When each row can be seen, before any random censoring."""

    entry: Any
    end: Any
    #: Inspections x rows, or None if events are seen as they happen.
    inspections: Any

    def lifetimes(self, law: Distribution, total: Array) -> Array:
        """The times at which the hazard since entry adds up to `total`."""
        if self.entry is None:
            return law.inverse_cumulative_hazard(total)
        time = law.inverse_cumulative_hazard(total + law.cumulative_hazard(self.entry))
        return jnp.maximum(time, self.after_entry(0))

    def after_entry(self, delay: Any) -> Any:
        """A time that rounding has not moved back to the entry itself."""
        if self.entry is None:
            return delay
        return jnp.maximum(self.entry + delay, self.entry * (1 + jnp.finfo(self.entry.dtype).eps))

    def noticed(self, time: Array) -> Array:
        """When an event comes to light."""
        if self.inspections is None:
            return time
        due = self.inspections >= time[..., None, :]
        return jnp.where(due, self.inspections, jnp.inf).min(axis=-2)

    def last_seen(self, time: Array) -> Array:
        """The last time, up to this one, at which a row is looked at."""
        if self.inspections is None:
            return time
        seen = jnp.where(self.inspections <= time, self.inspections, 0).max(axis=0)
        return seen if self.entry is None else jnp.maximum(seen, self.entry)


def _rate(law: Distribution, fraction: Array, watch: _Watch, rows: int) -> tuple[Array, Array]:
    """The rate, and the fraction that is censored without it."""
    dtype, count = fraction.dtype, max(2, _NODES // rows)
    total = law.cumulative_hazard(watch.last_seen(watch.end))
    total -= 0 if watch.entry is None else law.cumulative_hazard(watch.entry)
    risk = -jnp.expm1(-jnp.broadcast_to(total, rows))
    # Each row has evenly spaced quantiles, shifted so that all rows together fill the gaps.
    shift = (0.5 + _GOLDEN * jnp.arange(rows, dtype=dtype)) % 1 * (1 - 2e-6) + 1e-6
    p = risk * (jnp.arange(count, dtype=dtype)[:, None] + shift) / count
    seen = watch.noticed(watch.lifetimes(law, -jnp.log1p(-p)))
    wait = jnp.minimum(seen, watch.last_seen(watch.end)) - watch.after_entry(0)
    wait = jnp.where((risk > 0) & (wait < jnp.inf), wait, 0)

    def excess(log_rate: Array) -> Array:
        lost = jnp.mean(risk * -jnp.expm1(-jnp.exp(log_rate) * wait)) / risk.mean()
        return jnp.log(-jnp.log1p(-lost)) - jnp.log(needed)

    floor = 1 - risk.mean()
    needed = jnp.log1p(-floor) - jnp.log1p(-fraction)
    rate = jnp.exp(increasing_root(excess, jax.lax.stop_gradient(jnp.log(needed / wait.mean()))))
    return jnp.where(needed == 0, 0, rate), floor


@jit("rows", "structure")
def _solve(law: Distribution, fraction: Any, watch: _Watch, rows: int, structure: int) -> Any:
    with jax.numpy_rank_promotion("allow"):
        law, fraction, watch = _floats(law, fraction, watch)
        return _rate(law, fraction, watch, rows)


@jit("rows", "structure")
def _draw(
    key: Array, law: Distribution, censoring: Any, watch: _Watch, rows: int, structure: int
) -> tuple[Any, Array, Array]:
    with jax.numpy_rank_promotion("allow"):
        law, censoring, watch = _floats(law, censoring, watch)
        dtype = watch.end.dtype
        totals = jax.random.exponential(key, (1 + (censoring is not None), rows), dtype)
        # A float32 draw is 0 once in 8 million, and an event at time 0 has no density.
        totals = jnp.maximum(totals, jnp.finfo(dtype).eps / 2)
        time, stop = watch.lifetimes(law, totals[0]), watch.end
        if isinstance(censoring, Distribution):
            delay = censoring.inverse_cumulative_hazard(totals[1])
            stop = jnp.minimum(stop, watch.after_entry(delay))
        elif censoring is not None:
            stop = jnp.minimum(stop, watch.after_entry(totals[1] / censoring))
        noticed = watch.noticed(time)
        lower = jnp.minimum(time, stop)
        if watch.inspections is not None:
            before = jnp.minimum(jnp.nextafter(time, 0), stop)
            lower = jnp.where(jnp.isnan(lower), lower, watch.last_seen(before))
        return watch.entry, lower, jnp.where(noticed <= stop, noticed, jnp.inf)


def _floats(*trees: Any) -> Any:
    dtype = float_type(trees)
    return jax.tree.map(lambda a: jnp.asarray(a, dtype), trees)


def _structure(*trees: Any) -> int:
    """See `js.family`."""
    return hash(jax.tree.structure(trees))


def _rows(law: Any, rows: int | None, **others: Any) -> int:
    if not isinstance(law, Distribution):
        raise TypeError(
            "`law` must be a distribution, such as js.Weibull(1.5, scale), js.Hazard(function) or "
            f"fit.predict(table).distr; got {type(law).__name__}."
        )
    shapes = {"law": law.batch_shape, "rows": () if rows is None else (rows,)}
    for name, value in others.items():
        shapes[name] = value.batch_shape if isinstance(value, Distribution) else np.shape(value)
    shapes["inspections"] = shapes["inspections"][:-1]
    sizes = {shape for shape in shapes.values() if shape not in ((), (1,))} or {(1,)}
    if len(sizes) > 1 or len(size := sizes.pop()) > 1 or size[0] < 1:
        given = {name: shape for name, shape in shapes.items() if shape}
        raise ValueError(
            f"Each argument needs one value for all rows or one for each row, got shapes {given}. "
            "Map over replicates with `js.study` or `jax.vmap`."
        )
    return size[0]


def _watch(entry: Any, end: Any, inspections: Any) -> _Watch:
    entry, inspections = (None if a is None else as_array(a) for a in (entry, inspections))
    if inspections is not None:
        inspections = inspections.reshape(-1, *inspections.shape[-1:] or (1,)).T
    if not is_traced(entry, end):
        early = ~(np.asarray(end) > (0 if entry is None else np.asarray(entry)))
        remedy = "Both run from the outcome's origin, so five years of follow-up is entry + 5."
        refuse_rows(early, "`end` is missing, or not after the entry", remedy, end)
    return _Watch(entry, as_array(end), inspections)


def _checked_rate(law: Distribution, fraction: Any, watch: _Watch, rows: int) -> Any:
    if np.ndim(fraction) or not (is_traced(fraction) or 0 <= fraction < 1):
        raise ValueError(
            f"The fraction to censor is one number from 0 to below 1, got {fraction!r:.60}. Give "
            "random censoring times as a distribution, and fixed ones as `end`."
        )
    rate, floor = _solve(law, fraction, watch, rows, _structure(law))
    if not is_traced(rate) and floor > fraction:
        raise ValueError(
            f"{floor:.1%} of rows are censored without any random censoring, so {fraction:.1%} "
            "cannot be reached. Raise that fraction, or lengthen the follow-up."
        )
    return rate


@keeps_float64
def censoring_rate(
    law: Distribution,
    fraction: Any,
    *,
    end: Any = math.inf,
    entry: Any = None,
    inspections: Any = None,
) -> Array:
    """The rate of exponential censoring under which `fraction` of the rows are right-censored.

    The fraction is an expectation, and counts those who reach `end`. It is met to about 0.002. The
    other arguments are those of `simulate`, with times for `entry`.
    """
    rows = _rows(law, None, end=end, entry=entry, inspections=inspections)
    return _checked_rate(law, fraction, _watch(entry, end, inspections), rows)


@draws_in_float64
def simulate(
    key: Array,
    law: Distribution,
    rows: int | None = None,
    *,
    censoring: Any = None,
    end: Any = math.inf,
    entry: Any = None,
    inspections: Any = None,
) -> Surv:
    """Draw outcomes by inverting the cumulative hazard. Works under `jit` and `vmap`.

    Args:
        key: A JAX random key.
        law: Each row's distribution, such as `js.Weibull(1.5, scale)`, `js.Hazard(function)` or
            `fit.predict(table).distr`.
        rows: How many, if they all have the same distribution.
        censoring: The distribution of the time from entry to random censoring. Or the expected
            fraction of rows to be right-censored in all; see `censoring_rate`.
        end: The time of administrative censoring, for all rows or for each.
        entry: Times of delayed entry, or their distribution. These describe the rows that do
            enter: each lifetime is drawn given survival to its entry.
        inspections: A list of times, or rows x times. An event is then known only to lie between
            two of them, and those after censoring are missed.
    """
    rows = _rows(law, rows, censoring=censoring, end=end, entry=entry, inspections=inspections)
    if isinstance(entry, Distribution):
        key, own = jax.random.split(key)
        entry = entry.inverse_cumulative_hazard(
            jax.random.exponential(own, (rows,), float_type(law))
        )
    watch = _watch(entry, end, inspections)
    if not (censoring is None or isinstance(censoring, Distribution)):
        censoring = _checked_rate(law, censoring, watch, rows)
    entry, lower, upper = _draw(key, law, censoring, watch, rows, _structure(law, censoring))
    if not is_traced(lower):
        remedy = "Check its parameters, and give a js.Hazard its `breaks`."
        refuse_rows(np.isnan(lower), "The distribution is invalid", remedy)
        refuse_rows(np.isinf(lower), "The event never happens", "Give the study an `end`.")
    if inspections is None:
        return Surv(lower, upper < np.inf, entry)
    return Surv.interval(lower, upper, entry)
