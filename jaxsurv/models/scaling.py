"""Centring and scaling a design, so that fits do not depend on units."""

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
    #: The main predictor of a constant hazard that gives the observed number of events.
    level: Array
    finite: Array


def summarise(design: Design, y: Surv, weights: Array, risk_sign: int, exact: bool) -> Summary:
    """Weighted moments of the data, from one pass over the rows.

    Unless `exact`, a large table is summarised by a subsample, if that has events and no column
    is constant in it.
    """
    dtype, blocks = weights.dtype, Blocks.of(len(weights), design.size)

    def columns(block: Design) -> list[Array]:
        return [part.spread(part.matrix(dtype)) for part in block.parts.values()]

    def offset(block: Design) -> Any:
        return 0.0 if block.offset is None else block.spread(jnp.asarray(block.offset, dtype))

    # Differences from one row lose no digits to a large mean, and are 0 in a constant column.
    heaviest = jnp.argmax(weights)[None]
    one_row = design.take(lambda a: jnp.asarray(a)[heaviest])
    firsts, first_offset = columns(one_row), offset(one_row)

    def summand(take: Take, w: Array) -> Any:
        block, outcome = design.take(take), take(y)
        gaps = [z - first for z, first in zip(columns(block), firsts, strict=True)]
        powers = [[matmul(g**k, w) if len(g) else g.sum(axis=1) for k in (1, 2)] for g in gaps]
        exposure = outcome.time - (0 if outcome.entry is None else outcome.entry)
        exposure *= jnp.exp(risk_sign * (offset(block) - first_offset))
        rows = jnp.stack([jnp.ones_like(w), outcome.event.astype(dtype), outcome.time, exposure])
        return powers, matmul(rows, w)

    def moments(thin: Any) -> Any:
        powers, (total, *sums) = blocks.sum(summand, weights, thin)
        means = [first[:, 0] + s / total for first, (s, _) in zip(firsts, powers, strict=True)]
        variances = [squares / total - (s / total) ** 2 for s, squares in powers]
        return means, variances, [each / total for each in sums]

    def again(now: Any) -> Any:
        thin = now[0] == 0
        _, variances, (events, _, _) = found = moments(thin)
        enough = (events > 0) & jnp.all(jnp.concatenate(variances) > 0)
        return jnp.where(thin & ~enough, 1, 2), found

    if blocks.thins and not exact:
        nothing = [first[:, 0] for first in firsts]
        begin = (jnp.array(0), (nothing, nothing, [jnp.zeros((), dtype)] * 3))
        found = jax.lax.while_loop(lambda now: now[0] < 2, again, begin)[1]
    else:
        found = moments(None)
    means, variances, (events, time, exposure) = found
    scalings = list(map(Scaling.of, design.parts.values(), means, variances))
    rate = jnp.where(events > 0, events, 1 / weights.sum()) / exposure
    level = risk_sign * jnp.log(rate) - jnp.squeeze(first_offset)
    finite = jnp.isfinite(exposure + jnp.concatenate(variances).sum())
    return Summary(scalings, jnp.log(time), jnp.where(jnp.isfinite(level), level, 0), finite)
