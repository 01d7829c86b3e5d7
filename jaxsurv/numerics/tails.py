"""Both tails of the logistic, normal and log-gamma laws, in logarithms."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, gammaln
from jaxtyping import Array

from jaxsurv.numerics.exprel import exprel

LOG_ROOT_TAU = math.log(math.tau) / 2
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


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


def _horner(coefficients: Any, x: Array) -> Array:
    total: Any = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def normal_log_mills(w: Array) -> Array:
    """log(P(W > w) / density), for w from 0."""
    far = w > (6 if w.dtype == jnp.float32 else 20)
    near, inverse = jnp.where(far, 0, w), 1 / jnp.where(far, w, 1)
    series = _horner([(-1) ** k * math.prod(range(1, 2 * k, 2)) for k in range(9)], inverse**2)
    ratio = jnp.where(far, series * inverse, math.sqrt(math.pi / 2) * erfc(near * math.sqrt(0.5)))
    return jnp.log(ratio) + near**2 / 2


def normal(w: Array) -> Tails:
    """The standard normal law."""
    upper = w >= 0
    return Tails.of(-(w**2) / 2 - LOG_ROOT_TAU, normal_log_mills(jnp.where(upper, w, -w)), upper)


def stirling_error(inverse: Array) -> Array:
    """log Gamma(a) less Stirling's formula, from 1 / a, which may be 0."""
    large = inverse < 0.1
    a, small = 1 / jnp.where(large, 1, inverse), jnp.where(large, inverse, 0)
    direct = gammaln(a) - (a - 0.5) * jnp.log(a) + a - LOG_ROOT_TAU
    return jnp.where(large, small * _horner(_STIRLING, small**2), direct)


def _reach(slope: Array, bend: Array, q: Array, depth: float) -> Array:
    """About how far the log density has to be followed to fall by `depth`."""
    rate = slope + depth * jnp.minimum(q, 0) / 2
    reach = 2 * depth / (rate + jnp.sqrt(rate**2 + 2 * depth * jnp.maximum(bend, 1)))
    y = q * reach
    return reach * jnp.where(y > 1e-3, jnp.log1p(y + y**2 / 2) / y, 1)


def _log_gamma_mills(w: Array, q: Array) -> tuple[Array, Array]:
    """The logarithm of one tail over the density, and whether that tail is the upper.

    It is a sum of a fixed number of exponentials: the incomplete gamma function's series where its
    argument is below 2, and elsewhere Gauss-Legendre nodes on the tail that leads away from the
    mode. With no loop, it vectorises and has derivatives by `q` of any order.
    """
    count, depth = (14, 18.0) if w.dtype == jnp.float32 else (22, 32.0)
    nodes, weights = np.polynomial.legendre.leggauss(count)
    n, nodes, log_weights = (
        a.astype(w.dtype).reshape(-1, *[1] * w.ndim)
        for a in (np.arange(count), (nodes + 1) / 2, np.log(weights / 2))
    )
    z = q * w
    series = jnp.exp(z) < 2 * q**2
    upper = jnp.where(series, q < 0, w >= 0)
    sign = jnp.where(series, 0, jnp.where(upper, 1, -1)).astype(w.dtype)
    rise = jnp.where(series, 0, z)
    slope, bend, signed = sign * w * exprel(rise), jnp.exp(rise), sign * q
    reach = _reach(*jax.lax.stop_gradient((slope, bend, signed)), depth)
    step = nodes * reach[None]
    fall = step * (slope[None] + bend[None] * step * exprel(signed[None] * step, 2))
    factors = jnp.cumsum(jnp.log1p(n * (q**2)[None]), axis=0)
    terms = jnp.exp(jnp.where(series[None], n * z[None] - factors, log_weights - fall))
    return jnp.log(terms.sum(axis=0) * jnp.where(series, jnp.abs(q), reach)), upper


@jax.jit
def log_gamma(w: Array, q: Array) -> Tails:
    """Prentice's law: exp(q W) / q ** 2 is gamma with the shape 1 / q ** 2; normal at q = 0."""
    shape = np.broadcast_shapes(w.shape, q.shape)
    w, q = jnp.broadcast_to(w, shape), q.reshape((1,) * (len(shape) - q.ndim) + q.shape)
    z, limit = q * w, math.log(jnp.finfo(w.dtype).max)
    # This far out, the tail is the density over its slope to every digit.
    steep, empty = z > 0.3 * limit, z > 0.85 * limit
    log_mills, upper = _log_gamma_mills(jnp.where(steep, 0, w), q)
    log_mills = jnp.where(steep, jnp.log(jnp.abs(jnp.where(q == 0, 1, q))) - z, log_mills)
    inner = jnp.where(empty, 0, w)
    log_density = -stirling_error(q**2) - LOG_ROOT_TAU - inner**2 * exprel(q * inner, 2)
    return Tails.of(
        jnp.where(empty, -jnp.inf, log_density), log_mills, jnp.where(steep, q > 0, upper)
    )
