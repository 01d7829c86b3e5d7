"""The average over a population at one set of parameters: exactly, or from a few nodes."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from jaxsurv.distributions.base import Distribution, family
from jaxsurv.distributions.effects import Proportional
from jaxsurv.distributions.mixture import Mixture
from jaxsurv.estimands.verbs import Verb, ask
from jaxsurv.models.design import Design, Params
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.quadrature import chebyshev_rule

_BLOCK_CELLS, _AREA_ROWS = 2**17, 2**10


class Units(NamedTuple):
    """The independent units of a sampled population."""

    of_row: Any  #: Each row's unit.
    size: Any  #: How many identical individuals each unit stands for.


class Weights(NamedTuple):
    """A population's weights, which the Bayesian bootstrap redraws if it has units."""

    given: Any
    units: Units | None

    def draw(self, key: Array | None) -> Array:
        if self.units is None or key is None:
            return self.given
        key, count = jax.random.wrap_key_data(key, impl="threefry2x32"), self.units.size
        factors = jax.lax.cond(
            jnp.all(count == 1),
            lambda: jax.random.exponential(key, count.shape, count.dtype),  # Far faster.
            lambda: jax.random.gamma(key, count, dtype=count.dtype) / count,
        )
        return self.given * factors[self.units.of_row]


class Question(NamedTuple):
    """What to compute."""

    model: Parametric
    verb: Verb
    individual: bool

    def of(self, population: Mixture, points: Array) -> Array:
        if not self.individual:
            return ask(population, self.verb, points)
        return population.average(ask(population.members, self.verb, population.per_member(points)))

    def of_rows(self, params: Params, x: Design, weights: Array, points: Array) -> Array:
        """The same from every row. Areas may need many nodes each, so they are taken in blocks."""
        size = math.gcd(len(x), _AREA_ROWS)
        if self.verb not in ("rmst", "mean") or size == len(x) or size < _AREA_ROWS // 16:
            return self.of(Mixture(self.model.distribution(params, x), weights), points)

        @jax.checkpoint
        def part(first: Array) -> Array:
            def block(values: Array) -> Array:
                return jax.lax.dynamic_slice_in_dim(values, first, size)

            each = ask(self.model.distribution(params, x.take(block)), self.verb, points[..., None])
            return jnp.sum(block(weights) * jnp.where(block(weights) == 0, 0, each), axis=-1)

        return jax.lax.map(part, jnp.arange(0, len(x), size)).sum(axis=0) / weights.sum()


def exact(
    question: Question, params: Params, key: Any, x: Design, weights: Weights, points: Array
) -> Float[Array, " points"]:
    """The sum over every row."""
    average = functools.partial(question.of_rows, params, x, weights.draw(key))
    width = min(len(points), max(1, _BLOCK_CELLS // len(x)))
    blocks = jnp.pad(points, (0, -len(points) % width), mode="edge").reshape(-1, width)
    return jax.lax.map(average, blocks).ravel()[: len(points)]


def changes(
    question: Question, point: Array, params: Params, directions: Array, x: Design, weights: Weights
) -> Float[Array, " directions+units"]:
    """The derivative along directions of the parameters, then each unit's influence."""

    slopes = jax.grad(question.of_rows, argnums=(0, 2))
    by_params, by_weights = slopes(params, x, weights.given, point)
    result = matmul(directions, ravel_pytree(by_params)[0])
    if weights.units is None:
        return result
    index, count = weights.units
    influence = jax.ops.segment_sum(by_weights * weights.given, index, len(count))
    return jnp.concatenate([result, influence / jnp.sqrt(count)])


def _without_intercept(params: Params) -> Params:
    """Only differences between rows matter, and adding a per-draw scalar stops XLA vectorising."""
    return {name: 0.0 if name == "intercept" else value for name, value in params.items()}


def compress(
    model: Parametric,
    nodes: int,
    params: Params,
    key: Any,
    x: Design,
    weights: Weights,
    member: Float[Array, "groups rows"],
) -> tuple[Float[Array, " nodes"], Float[Array, "rules groups nodes"]]:
    """Stand-ins for the rows' main predictors, with weights for each group."""
    drawn = weights.draw(key)
    main = model.design(x).predictors(_without_intercept(params), drawn.dtype)[0]
    return chebyshev_rule(main, member * (drawn / drawn.sum())[None], nodes)


@family
class _Nodes(Mixture):
    """A mixture whose parameters are groups x nodes x grid x 1.

    The weights sum to one, but may be negative. Times come last, which vectorises best.
    """

    def per_member(self, values: Array) -> Array:
        return values[None, None]

    def average(self, values: Array) -> Array:
        values = jnp.broadcast_to(values, (*self.weights.shape, *values.shape[2:]))
        total = matmul(self.weights.ravel(), values.reshape(self.weights.size, -1))
        return total.reshape(values.shape[2:])

    def _survivors(self, time: Array) -> tuple[Array, Array]:
        # Where this underflows the nodes are no use anyway, and the exact sum takes over.
        return jnp.zeros_like(time), self.members.survival(self.per_member(time))


def _survival_and_hazard(members: Proportional, rules: Array, points: Array) -> dict[Verb, Array]:
    """Both, by every rule, from one exponential for each node and time and one matrix product."""
    totals, hazards = (
        f(points)[:, 0] for f in (members.baseline.cumulative_hazard, members.baseline.hazard)
    )
    ratios = jnp.exp(members.log_factor[..., 0]).swapaxes(1, 2)  # groups x grid x nodes
    alive = jnp.exp(-ratios[..., None] * totals[:, :, None])
    weights = rules.swapaxes(0, 1)[:, None] * jnp.ones_like(ratios[:, :, None])
    sums = matmul(jnp.concatenate([weights, weights * ratios[:, :, None]], axis=2), alive)
    survival = sums[:, :, : len(rules)].sum(axis=0).swapaxes(0, 1)
    density = (sums[:, :, len(rules) :] * hazards[:, :, None]).sum(axis=0).swapaxes(0, 1)
    return {"survival": survival, "hazard": density / survival}


def from_nodes(
    question: Question,
    params: Params,
    rule: tuple[Array, Array],
    origin: Design,
    anchors: Design,
    points: Array,
) -> dict[Verb, tuple[Float[Array, "grid points"], Bool[Array, "grid points"]]]:
    """The answer at every grid point and where it is accurate, for this verb and any that is free.

    Args:
        origin: One row of each group, at the grid point where `rule` was made.
        anchors: The same rows at each grid point.
    """
    model, (nodes, rules) = question.model, rule
    tolerance = 1e-8 if points.dtype == jnp.float64 else 2e-5
    start = model.design(origin).predictors(_without_intercept(params), points.dtype)[0]

    def by_group(a: Any) -> Array:
        return jnp.broadcast_to(a, len(anchors)).reshape(-1, len(origin)).T[:, None, :, None]

    law: Distribution = jax.tree.map(by_group, model.distribution(params, anchors))
    members = model.shift(law, (nodes[None] - start[:, None])[..., None, None])
    if (
        question.verb in ("survival", "hazard")
        and not question.individual
        and isinstance(members, Proportional)
    ):
        answers = _survival_and_hazard(members, rules, points[None, None, None])
    else:
        each = jax.vmap(lambda weights: question.of(_Nodes(members, weights), points[None]))
        answers = {question.verb: each(rules)}
    results = {}
    for verb, (best, one, other) in answers.items():
        gap = jnp.maximum(jnp.abs(one - best), jnp.abs(other - best))
        # The weights sum to one only up to rounding, which must not lift a probability above it.
        value = jnp.minimum(best, 1) if verb in ("survival", "risk") else best
        results[verb] = value, (gap == 0) | (gap < tolerance * best)
    return results
