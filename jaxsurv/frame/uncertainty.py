"""Two kinds of uncertainty: posterior draws, and the delta method."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import jax
import numpy as np

from jaxsurv.numerics.special import square_root

IntervalMethod = Literal["equal_tailed", "hdi", "log-log", "log", "plain"]
#: The range of a quantity, which decides the scale of a delta-method interval.
Range = Literal["real", "positive", "survival", "risk"]
_SCALES = {
    "real": ("plain",),
    "positive": ("log", "plain"),
    "survival": ("log-log", "log", "plain"),
    "risk": ("log-log", "log", "plain"),
}


@dataclass(frozen=True, eq=False)
class Parameters:
    """A model's parameters, with a leading axis of posterior draws or of one estimate."""

    draws: Mapping[str, Any]
    is_posterior: bool = True
    #: Gives an estimate's covariance, which covers the first `estimated` flattened parameters.
    covariance: Callable[[], Any] | None = None
    estimated: int = 0

    @classmethod
    def point(cls, params: Any, covariance: Any = None, estimated: int = 0) -> "Parameters":
        """An estimate. Without `covariance`, its errors are unknown."""
        return cls(jax.tree.map(lambda a: a[None], params), False, covariance, estimated)

    @functools.cached_property
    def directions(self) -> np.ndarray:
        """Rows of flattened parameters whose outer products sum to an estimate's covariance."""
        assert self.covariance is not None
        spare = sum(a.size for a in jax.tree.leaves(self.draws)) - self.estimated
        return np.pad(square_root(self.covariance()), ((0, 0), (0, spare)))

    @property
    def layers(self) -> int:
        """The number of draws or of directions."""
        return self.size if self.is_posterior else self.estimated

    @property
    def size(self) -> int:
        """The number of draws."""
        return len(jax.tree.leaves(self.draws)[0])

    @property
    def first(self) -> Any:
        return jax.tree.map(lambda a: a[0], self.draws)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"`level` must be between 0 and 1, like 0.95; got {level}.")


def normal_quantile(level: float) -> float:
    """How many standard errors an interval reaches each way."""
    check_level(level)
    return NormalDist().inv_cdf((1 + level) / 2)


def quantiles(draws: np.ndarray, probabilities: Any) -> np.ndarray:
    """Type-7 quantiles along the last axis, on a new first one. Draws may be infinite."""
    if draws.shape[-1] == 1:
        return np.repeat(draws[None, ..., 0], len(probabilities), axis=0)
    ordered, position = np.sort(draws), np.asarray(probabilities) * (draws.shape[-1] - 1)
    low, high = (ordered[..., round_(position).astype(int)] for round_ in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        values = np.where(low == high, low, low + (high - low) * (position % 1))
    return np.moveaxis(np.where(np.isnan(ordered[..., -1:]), np.nan, values), -1, 0)


def interval_of_draws(draws: np.ndarray, level: float, method: IntervalMethod) -> np.ndarray:
    """Lower and upper limits, from draws along the last axis."""
    check_level(level)
    if method == "equal_tailed":
        return quantiles(draws, [(1 - level) / 2, (1 + level) / 2])
    if method != "hdi":
        raise ValueError(f"`method` must be 'equal_tailed' or 'hdi', got {method!r}.")
    from arviz_stats.base import array_stats

    with np.errstate(invalid="ignore"):
        return np.moveaxis(array_stats.hdi(draws, level), -1, 0)


def delta_interval(
    value: np.ndarray,
    error: np.ndarray,
    level: float,
    range_: Range,
    method: IntervalMethod = "equal_tailed",
) -> np.ndarray:
    """Lower and upper limits, which are symmetric on the scale that `method` names.

    By default that is log(-log S) for a probability and the logarithm for a positive quantity.
    """
    scales = _SCALES[range_]
    if method not in ("equal_tailed", *scales):
        raise ValueError(
            f"This maximum-likelihood estimate has equal-tailed intervals on the scales {scales}, "
            f"not {method!r}."
        )
    scale = scales[0] if method == "equal_tailed" else method
    reach = normal_quantile(level) * error
    if range_ == "real":
        return np.stack([value - reach, value + reach])
    top, risk = np.inf if range_ == "positive" else 1, range_ == "risk"
    limits = np.empty((2, *np.shape(value)), value.dtype)
    with np.errstate(all="ignore"):
        if scale == "plain":
            limits[:] = value - reach, value + reach
        elif range_ == "positive":
            _spread(value, reach / value, limits)
        else:
            log_alive = np.log1p(-value) if risk else np.log(value)
            reach /= value - 1 if risk else value
            if scale == "log":
                limits[:] = log_alive - reach, log_alive + reach
            else:
                _spread(log_alive, np.divide(reach, log_alive, out=reach), limits)
            limits = -np.expm1(limits) if risk else np.exp(limits, out=limits)
    # A product-limit curve that has fallen to 0 has no standard error, and so no limits.
    spent = (value == risk) & np.isnan(error) if top == 1 else np.False_
    np.copyto(
        limits.clip(0, top, out=limits), value, where=((value == 0) | (value == top)) & ~spent
    )
    return limits


def _spread(value: np.ndarray, log_factor: np.ndarray, out: np.ndarray) -> None:
    factor = np.exp(log_factor, out=log_factor)
    np.divide(value, factor, out=out[0])
    np.multiply(value, factor, out=out[1])
