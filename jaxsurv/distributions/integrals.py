"""The integrals of a hazard and of a survival curve, for families that have no closed form."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.numerics.quadrature import tanh_sinh


def _in_front(arrays: Any, like: Array) -> list[np.ndarray]:
    return [a.astype(like.dtype).reshape(-1, *[1] * like.ndim) for a in arrays]


def _spread(law: Any, time: Array) -> Array:
    return jnp.broadcast_to(time, np.broadcast_shapes(law.batch_shape, time.shape))


def integrate_hazard(law: Any, time: Array) -> Array:
    """H(t) for a hazard that is smooth after time 0; NaN where the nodes cannot resolve it."""
    time, info = _spread(law, time), jnp.finfo(time.dtype)
    edge, far = (time <= float(info.tiny) ** 0.4) | (time == jnp.inf), float(info.max) ** 0.1
    x, weights = _in_front(tanh_sinh(97, float(info.tiny) ** 0.25, 1e-16), time)
    end = jnp.where(edge, float(info.tiny) ** 0.05, time)
    terms = weights * end * law.hazard(x * end)
    total = terms.sum(axis=0)
    # Every other node gives about the square root of the error. The first shows what is cut off.
    gap = jnp.abs(2 * terms[::2].sum(axis=0) - total) + 100 * terms[0]
    total = jnp.where((gap > 1e-3 * total * (1 + total)) | (total < 0), jnp.nan, total)
    endless = far * jax.lax.stop_gradient(law).hazard(jnp.asarray(far, time.dtype)) > 1e-3
    return jnp.where(edge, jnp.where(time > 1, jnp.where(endless, jnp.inf, jnp.nan), 0), total)


def integrate_survival(law: Any, tau: Array) -> Array:
    """The area under S up to `tau`, in panels between the law's `breaks` and some quantiles."""
    tau, info = _spread(law, tau), jnp.finfo(tau.dtype)
    end = jnp.where(tau <= 0, 1, jnp.minimum(tau, float(info.max) ** 0.5))
    fixed = jax.lax.stop_gradient(law)
    middle = jnp.minimum(fixed.cumulative_hazard(jax.lax.stop_gradient(end)) / 2, 1)
    late = (6, -math.log(info.eps), -0.9 * math.log(info.tiny))
    totals = jnp.stack(jnp.broadcast_arrays(middle / 30, middle, *late)).astype(tau.dtype)
    edges = fixed.inverse_cumulative_hazard(totals)
    edges = jnp.where((edges > 0) & (edges < end), edges, end)
    if fixed.breaks:
        kinks = jnp.stack([jnp.broadcast_to(a, tau.shape) for a in fixed.breaks])
        kinks = jnp.where((kinks > 0) & (kinks < edges[-1]), kinks, edges[-1])
        edges = jnp.sort(jnp.concatenate([edges, kinks]), axis=0)
    x, weights = _in_front(tanh_sinh(41, 1e-16, 1e-16), tau)

    def add(now: tuple[Array, Array], high: Array) -> tuple[tuple[Array, Array], None]:
        """The first panel is even in time, and the others in its logarithm."""
        area, low = now
        first = low == 0
        width = jnp.log(high / jnp.where(first, high, low))
        time = jnp.where(first, x * high, low * jnp.exp(x * width))
        terms = weights * jnp.where(first, high, time * width) * law.survival(time)
        return (area + terms.sum(axis=0), high), None

    (area, last), _ = jax.lax.scan(add, (jnp.zeros_like(end), jnp.zeros_like(end)), edges)
    # What lies beyond is taken as a power of time, which has a finite area if it is steep enough.
    power = jax.lax.stop_gradient(last * law.hazard(last)) - 1
    finite = power > float(info.eps) ** 0.5
    rest = last * law.survival(last) / jnp.where(finite, power, 1)
    area += jnp.where(tau == jnp.inf, jnp.where(finite, rest, jnp.inf), 0)
    return jnp.where(tau <= 0, 0, area)
