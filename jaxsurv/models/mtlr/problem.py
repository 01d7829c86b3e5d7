"""A linear MTLR's data, in the standardised form that its fit and its posterior share."""

from collections import OrderedDict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsurv.inference.data import are_counts
from jaxsurv.inference.objective import data_status
from jaxsurv.models.design import Design
from jaxsurv.models.mtlr.intervals import Support, baseline
from jaxsurv.models.mtlr.likelihood import Ranges, log_likelihood, to_scores
from jaxsurv.models.scaling import column_moments
from jaxsurv.numerics.batching import on_cpu
from jaxsurv.numerics.blocks import Blocks, Take
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.segments import library

_CPU_CELLS = 2**16


class Arranged(NamedTuple):
    """Outcomes by interval, with the model's numbers. As arrays, they need no compiling anew."""

    cuts: Any
    ranges: Ranges
    events: Any
    l2: Any
    smoothness: Any
    valid: Any
    #: Each row's fold, if the penalty is to be cross-validated.
    fold: Any = None


class Problem(NamedTuple):
    """Coefficients are logits: intervals x (1 + features), on the standardised features."""

    x: Float[Array, "rows features"]
    y: Arranged
    weights: Array
    centre: Array
    scale: Array
    support: Support
    #: The log-probabilities without features.
    baseline: Array
    status: Array

    @classmethod
    def of(cls, design: Design, y: Arranged, weights: Array, standardize: bool) -> "Problem":
        design, y, weights = jax.tree.map(jnp.asarray, (design, y, weights))
        (mean,), (variance,), _, _ = column_moments(design, weights, True, lambda *_: [])
        scale = jnp.where((variance > 0) & standardize, sample_spread(variance, weights), 1)
        support = Support.of(y.ranges, weights, len(y.cuts))
        valid = y.valid & jnp.all(weights >= 0) & jnp.isfinite(variance.sum())
        start, status = baseline(y.ranges, weights, support.live), data_status(valid, y.events)
        return cls(design.x, y, weights, mean, scale, support, start, status)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of cuts and of features."""
        return len(self.y.cuts), len(self.centre)

    def features(self, take: Take) -> Float[Array, "1+features rows"]:
        """A row of ones, and the standardised features."""
        z = (take(self.x).astype(self.centre.dtype) - self.centre[None]) * (1 / self.scale)[None]
        return jnp.pad(z.T, ((1, 0), (0, 0)), constant_values=1)

    def sum(self, summand: Any, weights: Array, width: int = 0) -> Any:
        """As `Blocks.sum`. Rows after the last with weight, which are padding, cost nothing."""
        rows, width = len(weights), max(width, *self.shape)
        blocks = Blocks.of(rows, width)
        if on_cpu():
            size = min(rows, max(256, _CPU_CELLS * (1 if rows <= 2**14 else 4) // width // 64 * 64))
            blocks = Blocks(rows, size, -(-rows // size))
        return blocks.sum(summand, weights, until=rows - jnp.argmax(self.weights[::-1] > 0))

    def loss(self, coef: Array, weights: Array) -> tuple[Array, Array]:
        """Minus the weighted log-likelihood, and its gradient."""

        def summand(take: Take, weights: Array) -> tuple[Array, Array]:
            z, ranges = self.features(take), take(self.y.ranges)
            value, pull = jax.vjp(lambda logits: log_likelihood(logits, ranges), matmul(coef, z))
            return -matmul(value, weights), matmul(pull(-weights)[0], z.T)

        return self.sum(summand, weights)

    def params(self, coef: Array) -> "OrderedDict[str, Array]":
        """On the features as they were given."""
        scores = to_scores(coef)
        weights = scores[:, 1:] / self.scale[None]
        bias = scores[:, 0] - matmul(weights, self.centre)
        return OrderedDict(bias=bias, weights=weights, cuts=self.y.cuts)


def sample_spread(variance: Any, weights: Any) -> Any:
    """Standard deviations with the divisor n - 1, where whole weights count as rows."""
    xp = library(variance, weights)
    rows = xp.where(are_counts(weights), weights, xp.sign(weights)).sum()
    return xp.sqrt(variance * rows / xp.maximum(rows - 1, 1))


def penalty_matrix(l2: Any, smoothness: Any, cuts: int) -> Array:
    """Q, where each feature's weights w over the cuts cost w'Qw / 2."""
    identity = jnp.eye(cuts, dtype=l2.dtype)
    steps = identity[1:] - identity[:-1]
    return l2 * identity + smoothness * matmul(steps.T, steps)
