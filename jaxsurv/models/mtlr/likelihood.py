"""The one likelihood of every MTLR model. Logits are intervals x rows, which vectorises best."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsurv.distributions.binned import interval_of
from jaxsurv.outcome import Surv


class Ranges(NamedTuple):
    """For each row, the first and last interval that its event can be in, and that of its entry."""

    low: Any
    high: Any
    entry: Any

    @classmethod
    def of(cls, cuts: Any, y: Surv) -> "Ranges":
        bounds = (y.lower, y.upper, y.entry)
        return cls._make(None if time is None else interval_of(cuts, time) for time in bounds)


def _softmax(logits: Array, inside: Array | None) -> tuple[Array, Array]:
    """The log of the total of some intervals, and each one's share of it."""
    logits = logits if inside is None else jnp.where(inside, logits, -jnp.inf)
    top = jax.lax.stop_gradient(logits.max(axis=0))
    terms = jnp.exp(logits - top[None])
    total = terms.sum(axis=0)
    return top + jnp.log(total), terms * (1 / total)[None]


def shares(logits: Float[Array, "intervals rows"], ranges: Ranges) -> tuple[Array, Array, Array]:
    """Each row's log-likelihood, and the probabilities given its outcome and given its entry."""
    k = jnp.arange(len(logits), dtype=ranges.low.dtype)[:, None]
    top, possible = _softmax(logits, (k >= ranges.low[None]) & (k <= ranges.high[None]))
    bottom, open_ = _softmax(logits, None if ranges.entry is None else k >= ranges.entry[None])
    return top - bottom, possible, open_


@jax.custom_jvp
def log_likelihood(logits: Float[Array, "intervals rows"], ranges: Ranges) -> Float[Array, " rows"]:
    """The log-probability that each row's event is in one of its intervals, given its entry."""
    return shares(logits, ranges)[0]


@log_likelihood.defjvp
def _derivative(primals: Any, tangents: Any) -> Any:
    value, possible, open_ = shares(*primals)
    return value, jnp.sum((possible - open_) * tangents[0], axis=0)


def to_logits(scores: Array) -> Array:
    """Along the first axis, from a score for each cut: the sum of those after each interval."""
    return jnp.concatenate([jax.lax.cumsum(scores, reverse=True), jnp.zeros_like(scores[:1])])


def to_scores(logits: Array) -> Array:
    """The inverse of `to_logits`, which ignores a constant."""
    return logits[:-1] - logits[1:]


def from_hazards(log_odds: Float[Array, " cuts"]) -> Float[Array, " intervals"]:
    """Log-probabilities, from the log-odds of an event in each interval for one who reaches it."""
    reached = jnp.pad(jnp.cumsum(jax.nn.log_sigmoid(-log_odds)), (1, 0))
    return reached + jnp.pad(jax.nn.log_sigmoid(log_odds), (0, 1))


def to_hazards(logits: Float[Array, " intervals"]) -> Float[Array, " cuts"]:
    """The inverse of `from_hazards`."""
    return logits[:-1] - jax.lax.cumlogsumexp(logits, reverse=True)[1:]


def hazard_effects(log_odds: Float[Array, " cuts"]) -> Float[Array, "intervals cuts"]:
    """The derivative of `from_hazards`: how the logits follow a change in each hazard."""
    return jnp.eye(len(log_odds) + 1, len(log_odds), dtype=log_odds.dtype) - jnp.tril(
        jnp.broadcast_to(jax.nn.sigmoid(log_odds), (len(log_odds) + 1, len(log_odds)))
    )
