"""Both tails of the logistic and normal laws, in logarithms."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc
from jaxtyping import Array

LOG_ROOT_TAU = math.log(math.tau) / 2


class Tails(NamedTuple):
    """A real variable's log-hazard, log P(W > w) and log P(W <= w)."""

    log_hazard: Array
    log_upper: Array
    log_lower: Array

    @classmethod
    def of(cls, log_density: Array, log_mills: Array, upper: Array) -> "Tails":
        """From the ratio of one tail to the density: the `upper` tail, or else the lower."""
        own = log_density + log_mills
        other = jnp.log1p(-jnp.exp(own))
        return cls(
            jnp.where(upper, -log_mills, log_density - other),
            jnp.where(upper, own, other),
            jnp.where(upper, other, own),
        )

    @property
    def log_total(self) -> Array:
        """The logarithm of the cumulative hazard, which is the lower tail where that is slight."""
        total = -self.log_upper
        slight, over = total < jnp.finfo(total.dtype).eps, jnp.isinf(total)
        log_total = jnp.log(jnp.where(slight | over, 1, total))
        return jnp.where(slight, self.log_lower, jnp.where(over, jnp.inf, log_total))


def logistic(w: Array) -> Tails:
    """The standard logistic law."""
    above, below = jnp.where(w > 0, w, 0), jnp.where(w > 0, 0, w)
    rest = jnp.log1p(jnp.exp(below - above))
    return Tails(below - rest, -above - rest, below - rest)


def horner(coefficients: Any, x: Array) -> Array:
    """A polynomial, from its constant up."""
    total: Any = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _far_mills(w: Array) -> tuple[Array, Array]:
    """Where the asymptotic series of P(W > w) / density = (1 - rest) / w holds, and its `rest`."""
    far = w > (6 if w.dtype == jnp.float32 else 20)
    square = 1 / jnp.where(far, w, 1) ** 2
    terms = [(-1) ** k * math.prod(range(1, 2 * k + 2, 2)) for k in range(8)]
    return far, square * horner(terms, square)


@jax.custom_jvp
def normal(w: Array) -> Tails:
    """The standard normal law."""
    size = jnp.abs(w)
    far, rest = _far_mills(size)
    ratio = jnp.where(far, (1 - rest) / size, math.sqrt(math.pi / 2) * erfc(size * math.sqrt(0.5)))
    log_mills = jnp.log(ratio) + jnp.where(far, 0, w**2 / 2)
    return Tails.of(-(w**2) / 2 - LOG_ROOT_TAU, log_mills, w >= 0)


@normal.defjvp
def _normal_jvp(primals: Any, tangents: Any) -> tuple[Tails, Tails]:
    (w,), (change,) = primals, tangents
    tails, (far, rest) = normal(w), _far_mills(w)
    hazard = jnp.exp(tails.log_hazard)
    excess = jnp.where(far, hazard * rest, hazard - w)
    lower = jnp.exp(tails.log_hazard + tails.log_upper - tails.log_lower)
    return tails, Tails(excess * change, -hazard * change, lower * change)
