"""Centring and scaling a design, so that fits do not depend on units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsurv.models.design import Design
from jaxsurv.numerics.blocks import Blocks, Take
from jaxsurv.numerics.precision import matmul
from jaxsurv.outcome import Surv


class Scaling(NamedTuple):
    """For each linear coefficient: its column's mean, and how the column is standardised.

    Columns are centred only if an intercept can absorb the shift.
    """

    mean: Array
    centre: Array
    scale: Array

    @classmethod
    def of(cls, part: Design, mean: Array, variance: Array) -> "Scaling":
        before = (int(part.intercept is True), 0)
        mean, variance = (jnp.pad(a, before, constant_values=1) for a in (mean, variance))
        anchors = part.anchors
        scale = jnp.sqrt(jnp.where((variance > 0) & ~anchors, variance, 1))
        return cls(mean, jnp.where(~anchors & anchors.any(), mean, 0), scale)

    def standardise(self, matrix: Float[Array, "columns rows"]) -> Float[Array, "columns rows"]:
        first = len(self.mean) - len(matrix)
        return (matrix - self.centre[first:, None]) * (1 / self.scale[first:, None])

    def typical(self, standardised: Array) -> Array:
        """The predictor at mean covariates, from coefficients on the standardised columns."""
        return matmul((self.mean - self.centre) / self.scale, standardised)


class Summary(NamedTuple):
    scalings: list[Scaling]
    #: The logarithm of the mean follow-up time.
    log_time: Array
    #: The logarithm of its standard deviation.
    log_spread: Array
    #: The main predictor of a constant hazard that gives the observed number of events.
    level: Array
    finite: Array


def column_moments(
    design: Design,
    weights: Array,
    exact: bool,
    rows: Callable[[Take, Any], list[Array]],
) -> tuple[list[Array], list[Array], list[Array], Any]:
    """Each part's weighted means and variances, from one pass over the rows.

    Unless `exact`, a large table is summarised by a subsample, if no column is constant in it and
    the first of `rows` has a positive mean.

    Args:
        rows: Gives more values to average, from `take` and the offsets less a reference value.

    Returns:
        The means, the variances, the means of `rows`, and the reference value of the offsets.
    """
    dtype, blocks = weights.dtype, Blocks.of(len(weights), design.size)

    def columns(block: Design) -> list[Array]:
        return [part.spread(part.matrix(dtype)) for part in block.parts.values()]

    def offset(block: Design) -> Any:
        return 0.0 if block.offset is None else block.spread(jnp.asarray(block.offset, dtype))

    # Differences from one row lose no digits to a large mean, and are 0 in a constant column.
    heaviest = jnp.argmax(weights[:: blocks.count])[None] * blocks.count
    one_row = design.take(lambda a: jnp.asarray(a)[heaviest])
    firsts, first_offset = columns(one_row), offset(one_row)

    def summand(take: Take, w: Array) -> Any:
        block = design.take(take)
        gaps = [z - first for z, first in zip(columns(block), firsts, strict=True)]
        powers = [[matmul(g**k, w) if len(g) else g.sum(axis=1) for k in (1, 2)] for g in gaps]
        others = jnp.stack([jnp.ones_like(w), *rows(take, offset(block) - first_offset)])
        return powers, matmul(others, w)

    def moments(thin: Any) -> Any:
        powers, sums = blocks.sum(summand, weights, thin)
        total = sums[0]
        means = [first[:, 0] + s / total for first, (s, _) in zip(firsts, powers, strict=True)]
        variances = [squares / total - (s / total) ** 2 for s, squares in powers]
        return means, variances, sums[1:] / total

    def again(now: Any) -> Any:
        thin = now[0] == 0
        _, variances, others = found = moments(thin)
        enough = (others[0] > 0) & jnp.all(jnp.concatenate(variances) > 0)
        return jnp.where(thin & ~enough, 1, 2), found

    if blocks.thins and not exact:
        nothing = [first[:, 0] for first in firsts]
        count = len(jax.eval_shape(lambda: rows(lambda tree: tree, 0.0)))
        begin = (jnp.array(0), (nothing, nothing, jnp.zeros(count, dtype)))
        found = jax.lax.while_loop(lambda now: now[0] < 2, again, begin)[1]
    else:
        found = moments(None)
    return found[0], found[1], list(found[2]), jnp.squeeze(first_offset)


def summarise(design: Design, y: Surv, weights: Array, risk_sign: int, exact: bool) -> Summary:
    """The scale of the covariates and of the outcomes; `exact` is as in `column_moments`."""

    def outcomes(take: Take, offset: Any) -> list[Array]:
        outcome = take(y)
        exposure = outcome.time - (0 if outcome.entry is None else outcome.entry)
        exposure *= jnp.exp(risk_sign * offset)
        return [outcome.event.astype(weights.dtype), outcome.time, outcome.time**2, exposure]

    means, variances, (events, time, square, exposure), offset = column_moments(
        design, weights, exact, outcomes
    )
    scalings = list(map(Scaling.of, design.parts.values(), means, variances))
    rate = jnp.where(events > 0, events, 1 / weights.sum()) / exposure
    level = risk_sign * jnp.log(rate) - offset
    finite = jnp.isfinite(exposure + jnp.concatenate(variances).sum())
    log_spread = jnp.log(time) + jnp.log(jnp.clip(square / time**2 - 1, 1e-6, 100)) / 2
    level = jnp.where(jnp.isfinite(level), level, 0)
    return Summary(scalings, jnp.log(time), jnp.nan_to_num(log_spread), level, finite)
