"""The incomplete gamma function in Prentice's form, with derivatives of any order.

JAX's own has no second derivative by the shape, underflows in the tails, and is slow. Here
exp(q W) / q ** 2 is gamma with the shape 1 / q ** 2, so that W is normal at q = 0.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.scipy.special import gammaln
from jaxtyping import Array

from jaxsurv.numerics.exprel import exprel
from jaxsurv.numerics.precision import matmul
from jaxsurv.numerics.tails import LOG_ROOT_TAU, Tails, horner

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
#: The gamma function's series is used while its argument is below the shape, held within these.
_SERIES_UNTIL = (1.5, 9)
_NODES_AT_ONCE = 4


def stirling_error(inverse: Array) -> Array:
    """log Gamma(a) less Stirling's formula, from 1 / a, which may be 0."""
    large = inverse < 0.1
    a, small = 1 / jnp.where(large, 1, inverse), jnp.where(large, inverse, 0)
    direct = gammaln(a) - (a - 0.5) * jnp.log(a) + a - LOG_ROOT_TAU
    return jnp.where(large, small * horner(_STIRLING, small**2), direct)


def _fall(w: Array, q: Array) -> Array:
    """How far the log density is below its peak."""
    return w**2 * exprel(q * w, 2)


def _by_q(function: Callable[[Array], Array], order: int) -> Callable[[Array], Array]:
    """A derivative of a function that works element by element."""
    if not order:
        return function
    return lambda q: jax.jvp(_by_q(function, order - 1), (q,), (jnp.ones_like(q),))[1]


class _Side(NamedTuple):
    """Which tail to integrate, and how. None of it has a derivative."""

    #: 1 for the upper tail, and -1 for the lower.
    sign: Array
    series: Array
    #: The fall at the start of the tail, which is taken out so that nothing underflows.
    top: Array


def _reach(w: Array, q: Array, depth: float) -> Array:
    """About how far beyond `w`, from 0, the log density has fallen by another `depth`."""
    rate = w * exprel(q * w) + depth * jnp.minimum(q, 0) / 2
    reach = 2 * depth / (rate + jnp.sqrt(rate**2 + 2 * depth * jnp.exp(jnp.maximum(q * w, 0))))
    y = q * reach
    return reach * jnp.where(y > 1e-3, jnp.log1p(y + y**2 / 2) / y, 1)


@functools.partial(jax.jit, static_argnums=0)
def _evaluate(order: int, w: Array, q: Array, side: _Side) -> Array:
    count, depth, length = (12, 17.0, 22) if w.dtype == jnp.float32 else (20, 31.0, 35)
    reach = _reach(side.sign * w, side.sign * q, depth)

    def add(total: Array, rule: Any) -> tuple[Array, None]:
        """A matrix product keeps XLA from fusing the terms into a loop that it cannot vectorise."""
        nodes = w[None] + (side.sign * reach)[None] * rule[0].reshape(-1, *[1] * w.ndim)
        terms = _by_q(lambda q: jnp.exp(side.top[None] - _fall(nodes, q)), order)(q[None])
        return total + matmul(rule[1], terms.reshape(len(terms), -1)).reshape(w.shape), None

    def series(q: Array) -> Array:
        factors = 1 + np.arange(length, dtype=w.dtype).reshape(-1, *[1] * q.ndim) * q[None] ** 2
        terms = jnp.exp(-jnp.cumsum(jnp.log(factors), axis=0))
        return jnp.exp(side.top - _fall(w, q)) * jnp.abs(q) * horner(list(terms), jnp.exp(q * w))

    nodes, weights = np.polynomial.legendre.leggauss(count)
    rule = np.stack([a.reshape(-1, _NODES_AT_ONCE) / 2 for a in (nodes + 1, weights)], axis=1)
    total = jax.lax.scan(add, jnp.zeros_like(w), rule.astype(w.dtype))[0]
    return jnp.where(side.series, _by_q(series, order)(q), total * reach)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _tail(order: int, w: Array, q: Array, side: _Side) -> Array:
    """A derivative by `q` of the integral of exp(top - fall) over a tail."""
    return _evaluate(order, w, q, side)


@functools.partial(_tail.defjvp, symbolic_zeros=True)
def _tail_jvp(order: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (w, q, side), value = primals, _tail(order, *primals)
    change = jnp.zeros_like(value)
    if not isinstance(tangents[0], SymbolicZero):
        density = _by_q(lambda q: jnp.exp(side.top - _fall(w, q)), order)(q)
        change -= side.sign * density * tangents[0]
    if not isinstance(tangents[1], SymbolicZero):
        change += _tail(order + 1, *primals) * tangents[1]
    return value, change


def _far_log_mills(w: Array, q: Array) -> Array:
    """The asymptotic series of the log tail less the log density, in powers of its bend."""
    size = jnp.abs(w) * exprel(-q * w)
    log_slope = q * w + jnp.log(size)
    skew, bend = jnp.sign(w) * q * jnp.exp(-log_slope), jnp.exp(-log_slope) / size
    rest = skew * (9 * bend - 1 - skew) + bend * (2.5 - 37 / 3 * bend)
    return bend * (rest - 1) - log_slope


@jax.jit
def log_gamma(w: Array, q: Array) -> Tails:
    """The tails of W."""
    shape, info = np.broadcast_shapes(w.shape, q.shape), jnp.finfo(w.dtype)
    w, q = jnp.broadcast_to(w, shape), q.reshape((1,) * (len(shape) - q.ndim) + q.shape)
    series = jnp.exp(q * w) < jnp.clip(1.001, *(limit * q**2 for limit in _SERIES_UNTIL))
    empty = q * w > 0.85 * math.log(info.max)
    upper = jnp.where(series, q < 0, w >= 0)
    fall = jnp.where(empty, jnp.inf, _fall(jnp.where(empty, 0, w), q))
    far = ~series & (fall > float(info.eps) ** -0.22)
    near, own = jnp.where(far, 0, w), jnp.where(far, 0, fall)
    side = _Side(jnp.where(upper, 1, -1).astype(w.dtype), series, jax.lax.stop_gradient(own))
    log_mills = jnp.log(_tail(0, near, q, side)) + (own - side.top)
    log_mills = jnp.where(far, _far_log_mills(jnp.where(far, w, 1), q), log_mills)
    return Tails.of(-stirling_error(q**2) - LOG_ROOT_TAU - fall, log_mills, upper)
