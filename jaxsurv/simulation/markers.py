"""A cohort with a repeated marker, whose hazard follows the marker's true path."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.distributions.base import Distribution
from jaxsurv.distributions.hazard import Hazard
from jaxsurv.numerics.precision import as_array, draws_in_float64, is_traced
from jaxsurv.outcome import Surv
from jaxsurv.simulation.outcomes import simulate


class Cohort(NamedTuple):
    """A row for each planned visit, subject by subject, so that shapes do not depend on chance."""

    #: The subject, numbered from 0. `x[cohort.id]` repeats a subject's covariates.
    id: Array
    time: Array
    #: The measurement; NaN at a visit that comes at or after the end of follow-up.
    marker: Array
    #: The last measurement so far.
    latest: Array
    #: The marker without its noise.
    path: Array
    #: The subject's whole follow-up, as `js.PartlyConditional` takes it.
    y: Surv


@draws_in_float64
def simulate_visits(
    key: Array,
    law: Distribution,
    path: Callable[[Array], Array],
    times: Any,
    *,
    association: Any,
    noise: Any,
    censoring: Any = None,
    end: Any = math.inf,
    breaks: Sequence[Any] = (),
) -> Cohort:
    """Draw from a joint model: h(t) = `law.hazard(t)` * exp(`association` * `path(t)`).

    Args:
        key: A JAX random key.
        law: Each subject's distribution if the marker stayed at 0.
        path: Gives the true marker at any times, with the subjects on the last axis, as
            `lambda t: level + slope * t` does.
        times: Of the planned visits, in order: a list, or subjects x visits.
        association: The log hazard ratio for one unit of the true marker.
        noise: The standard deviation of a measurement's normal error.
        censoring: As in `js.simulate`.
        end: As in `js.simulate`.
        breaks: The times at which `path` jumps or has a kink.
    """
    if law.breaks is None:
        raise ValueError("`law` needs a smooth hazard, which Cox and MTLR curves do not have.")
    times = as_array(times)
    if times.ndim not in (1, 2) or not (is_traced(times) or np.all(np.diff(times) >= 0)):
        raise ValueError("`times` is a list of times in order, or subjects x such times.")

    def hazard(time: Array, law: Distribution) -> Array:
        return law.hazard(time) * jnp.exp(association * path(time))

    joint = Hazard(hazard, law, breaks=(*law.breaks, *breaks))
    first, second = jax.random.split(key)
    rows = len(times) if times.ndim == 2 else None
    y = simulate(first, joint, rows, censoring=censoring, end=end)
    with jax.numpy_rank_promotion("allow"):
        time = jnp.broadcast_to(jnp.asarray(times, y.lower.dtype), (len(y), times.shape[-1]))
        true = jnp.broadcast_to(path(time.T), time.T.shape).T.astype(time.dtype)
        measured = true + noise * jax.random.normal(second, time.shape, time.dtype)
    attended = time < y.lower[:, None]
    last = jnp.maximum(jnp.cumsum(attended, axis=1) - 1, 0)
    columns = time, jnp.where(attended, measured, jnp.nan), jnp.take_along_axis(measured, last, 1)
    subject = np.repeat(np.arange(len(y), dtype="int32"), time.shape[1])
    return Cohort._make([subject, *map(jnp.ravel, (*columns, true)), y[subject]])
