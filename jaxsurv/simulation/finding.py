"""What a study keeps of one analysis of one replicate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.inference.maximize import Result
from jaxsurv.inference.status import Status
from jaxsurv.messages import listing
from jaxsurv.models.mixed import MixedResult
from jaxsurv.numerics.precision import float_type, keeps_float64

#: A posterior beyond either limit counts as a failed fit.
MOST_R_HAT, MOST_DIVERGING = 1.05, 0.01
_PLACED = ("cuts", "knots")


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Finding:
    """Estimates of some terms, made by `js.finding`. What is not known is NaN."""

    estimate: Array
    std_error: Array
    conf_low: Array
    conf_high: Array
    truth: Array
    #: A `Status` for each term.
    status: Array
    terms: tuple[str, ...] = field(metadata={"static": True})
    level: float = field(metadata={"static": True})


def is_fit(value: Any) -> bool:
    """Whether `finding` reads the value as a whole."""
    return isinstance(value, Finding | Result | MixedResult) or hasattr(value, "diverging")


def term_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """A name for each element of an array, such as `coef[0]`."""
    return [f"{name}{list(index)}" if index else name for index in np.ndindex(shape)]


def _vector(arrays: Mapping[str, Any], axes: int = 0) -> Array:
    """Each term's value, on the last axis after some leading ones."""
    flat = [jnp.reshape(a, (*np.shape(a)[:axes], -1)) for a in arrays.values()]
    return jnp.concatenate([a.astype(float_type(arrays)) for a in flat], axis=-1)


def _by_name(params: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(params)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): a for path, a in leaves}
    return {name or "estimate": a for name, a in named.items() if name not in _PLACED}


def _mixing(draws: Array, diverging: Array) -> Array:
    """A status, from the split R-hat of chains x draws x terms."""
    half = draws.shape[1] // 2
    parts = draws[:, : 2 * half].reshape(-1, half, draws.shape[-1])
    between, within = parts.mean(axis=1).var(axis=0, ddof=1), parts.var(axis=1, ddof=1).mean(axis=0)
    apart = jnp.any(between > (MOST_R_HAT**2 - 1 + 1 / half) * within)
    status = jnp.where(apart, Status.NOT_MIXED.value, Status.CONVERGED.value)
    return jnp.where(
        diverging.mean(dtype=draws.dtype) > MOST_DIVERGING, Status.DIVERGED.value, status
    )


def _truths(truth: Any, shapes: dict[str, Any], terms: list[str]) -> dict[str, Any]:
    """The true value of each term that is kept."""
    if truth is None:
        return dict.fromkeys(terms, np.nan)
    if not isinstance(truth, Mapping):
        if len(shapes) > 1 and "coef" not in shapes:
            raise ValueError(f"Give `truth` as a dict, with some of the names {list(shapes)}.")
        truth = {"coef" if "coef" in shapes else next(iter(shapes)): truth}
    found: dict[str, Any] = {}
    for name, value in truth.items():
        shape = shapes.get(name, () if name in terms else None)
        if shape is None:
            raise ValueError(f"`truth` names {name!r}, but the terms are {listing(terms)}.")
        if np.shape(value := jnp.asarray(value)) not in ((), shape):
            raise ValueError(f"The truth of {name!r} needs the shape {shape}, got {value.shape}.")
        found.update(
            zip(term_names(name, shape), jnp.broadcast_to(value, shape).ravel(), strict=True)
        )
    return found


@keeps_float64
def finding(
    fit: Any,
    truth: Any = None,
    *,
    std_error: Any = None,
    interval: tuple[Any, Any] | None = None,
    status: Any = Status.CONVERGED.value,
    level: float = 0.95,
) -> Finding:
    """The estimates that a study should summarise, with their true values.

    A fit gives Wald intervals. A posterior gives its mean, standard deviation and equal-tailed
    interval; it fails if a split R-hat is over 1.05, or over 1% of its transitions diverged.

    Args:
        fit: What `js.maximize`, `js.nuts` or `js.reml` returned; or your own estimates, as an array
            or a dict of arrays.
        truth: The true `"coef"`, or the truth of a lone array; or a dict by parameter or term, such
            as `{"coef[0]": 0.5}`. Only those terms are kept. By default all are, without a truth.
        std_error: Of your own estimates, in their structure.
        interval: Their lower and upper limits, instead of Wald's.
        status: That of the fit which they came from.
        level: Of the intervals.
    """
    if not 0 < level < 1:
        raise ValueError(f"`level` is between 0 and 1, such as 0.95; got {level}.")
    if isinstance(fit, Finding) or (is_fit(fit) and (std_error, interval) != (None, None)):
        raise ValueError("A fit has its own errors. Give `std_error` with estimates of your own.")
    own: Any = Status.CONVERGED.value
    draws = None
    if isinstance(fit, Result):
        fit, std_error, own = fit.params, fit.std_error, fit.status
    elif isinstance(fit, MixedResult):
        fit, std_error, own = {"coef": fit.coef}, jnp.sqrt(jnp.diag(fit.covariance)), fit.status
    elif is_fit(fit):
        draws = _vector(_by_name(fit.params), 2)
        own = jnp.where(fit.status == 0, _mixing(draws, fit.diverging), fit.status)
        fit, std_error = (
            jax.tree.map(lambda a: a.mean((0, 1)), fit.params),
            draws.std((0, 1), ddof=1),
        )
    shapes = {name: np.shape(a) for name, a in _by_name(fit).items()}
    terms = [term for name, shape in shapes.items() for term in term_names(name, shape)]
    truths = _truths(truth, shapes, terms)
    place = {term: j for j, term in enumerate(terms)}
    kept = np.array([place[term] for term in truths], int)

    def column(values: Any) -> Array:
        if (flat := _vector(_by_name(values))).shape != (len(terms),):
            raise ValueError(f"There are {len(terms)} estimates, but {len(flat)} errors or limits.")
        return flat[kept]

    estimate = column(fit)
    error = estimate * jnp.nan if std_error is None else column(std_error).astype(estimate.dtype)
    reach = NormalDist().inv_cdf((1 + level) / 2) * error
    low, high = (estimate - reach, estimate + reach) if interval is None else map(column, interval)
    if draws is not None:
        tails = jnp.array([1 - level, 1 + level], draws.dtype) / 2
        low, high = jnp.quantile(draws[..., kept].reshape(-1, len(kept)), tails, axis=0)
    broken = ~jnp.isfinite(estimate) | (std_error is not None) & ~jnp.isfinite(error)
    broken |= (interval is not None) & ~(low <= high)
    status = jnp.where(status == 0, own, status)
    status = jnp.where((status == 0) & broken, Status.NOT_FINITE.value, status).astype("int8")
    true = jnp.array([jnp.asarray(value, estimate.dtype) for value in truths.values()])
    return Finding(estimate, error, low, high, true, status, tuple(truths), level)
