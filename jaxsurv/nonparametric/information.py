"""The information of a partial likelihood, in one sweep over cache-sized blocks of points.

It is a sum, over events, of the hazard times the scatter matrix of the risk set. As in Welford's
method, each point changes that matrix by one outer product: of its row's gap from the mean of the
other rows. So the information is a single weighted Gram matrix of those gaps, in which no large
terms cancel. Efron's rule adds one more outer product for each pool.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsurv.nonparametric.partial import Partial
from jaxsurv.numerics.blocks import Blocks
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.segments import rows_at, running_sum_from, split_exactly


def information(
    at: Partial,
    hazards: Float[Array, " points"],
    covariates: Callable[[Array], Float[Array, "rows columns"]],
) -> tuple[Float[Array, "columns columns"], Float[Array, " columns"]]:
    """The information, and how much of its diagonal could be rounding error.

    Args:
        hazards: The cumulative hazard that each point has met.
        covariates: Gives the standardised covariates of the rows with the given numbers.
    """
    sets, points, dtype = at.sets, len(at.sets.row), hazards.dtype
    columns = jax.eval_shape(covariates, sets.row).shape[1]
    blocks, bound = Blocks.of(points, columns), None
    if sets.sign is not None:
        everyone = covariates(jnp.arange(len(at.risk), dtype="int32"))
        bound = 2 * matmul(at.risk, jnp.abs(everyone))[None]

    def block(index: Any, state: tuple[Array, ...]) -> tuple[Array, ...]:
        gram, gross, carried, shifts = state
        # A block begins with the last point of the one before, whose row `carried` still lacks.
        span = points - index * blocks.size - jnp.arange(blocks.size + 1, dtype="int32")
        row, point = rows_at(sets.row, span), span[1:]
        z, risk = (
            covariates(row),
            jnp.where((span >= 0) & (span < points), rows_at(at.risk, row), 0),
        )
        fresh, alone = None, point == points - 1
        if sets.stratum is not None:
            labels = rows_at(sets.stratum, span)
            alone |= labels[1:] != labels[:-1]
            fresh = labels[:-1] != rows_at(sets.stratum, span[:-1] + 1)
        others = jnp.where(alone, 0, rows_at(at.sums, point + 1))
        values, z, risk = z * risk[:, None], z[1:], risk[1:]
        sign: Any = 1
        if sets.sign is not None:
            sign = rows_at(sets.sign, span).astype(dtype)
            values, sign = jnp.hstack(split_exactly(values, bound)) * sign[:, None], sign[1:]
        sums = running_sum_from(carried, values[:-1], fresh)
        carried = sums[-1]
        if sets.sign is not None:  # The other rows are those that an entry leaves behind.
            others = jnp.where(sign < 0, rows_at(at.sums, point), others)
            sums += jnp.where(sign[:, None] < 0, values[1:], 0)
            sums = sums[:, :columns] + sums[:, columns:]

        some, divisor = others > 0, jnp.where(others > 0, others, 1)
        gaps = z - sums * (1 / divisor)[:, None]
        share = jnp.where(some, risk / (divisor + risk), 0)
        weight = rows_at(hazards, point) * others * share
        gram += matmul(gaps.T, gaps * (sign * weight)[:, None])
        if sets.sign is not None:
            gross += matmul(weight, gaps**2)
        if sets.efron:
            pool = rows_at(sets.ties.pool, point)
            pool = jnp.where(pool > 0, pool, len(shifts))
            shifts = shifts.at[pool].add(gaps * share[:, None], mode="drop")
        return gram, gross, carried, shifts

    width = columns if bound is None else 2 * columns
    pools = len(sets.ties.first) if sets.efron else 0
    shapes = (columns, columns), columns, width, (pools, columns)
    begin = tuple(jnp.zeros(shape, dtype) for shape in shapes)
    if blocks.count == 1:
        gram, gross, _, shifts = block(0, begin)
    else:
        steps = jnp.int32(0), jnp.int32(blocks.count)
        gram, gross, _, shifts = jax.lax.fori_loop(*steps, block, begin)
    if sets.efron:  # `shifts` is how far each pool moves the mean of its risk set.
        gone, (everyone, rest) = sets.gone(dtype), sets.around_pools(at.sums)
        expected = at.hazard * rows_at(rest, sets.ties.pool)
        weight = sets.pooled(expected / at.total * gone * (1 - gone)) * everyone
        gram += matmul(shifts.T, shifts * weight[:, None])
    eps = jnp.finfo(dtype).eps
    return gram, eps**0.75 * gross + eps**1.4 * at.deaths.sum()
