"""The restricted likelihood of a linear mixed model, from each subject's sums of products.

The random effects have the covariance `residual variance * root @ root.T`. Any `root` is allowed,
so a variance on the boundary is an ordinary optimum. Small matrices have the subjects last.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurv.numerics.precision import matmul


def product(a: Array, b: Array) -> Array:
    """Matrix products along the first two axes, written out so that XLA fuses them."""
    return sum(a[:, k, None] * b[None, k] for k in range(a.shape[1]))  # type: ignore[return-value]


def shrinkage(root: Array, zz: Float[Array, "q q subjects"]) -> tuple[Array, Array]:
    """K, which turns Z'r into the predicted random effects, and log det(I + root' Z'Z root).

    It takes in one column of `root` at a time, so nothing is inverted.
    """
    gain, log_det = jnp.zeros_like(zz), jnp.zeros_like(zz[0, 0])
    for column in root.T:
        column = column[:, None, None]
        pulled = product(zz, column)
        rest = column - product(gain, pulled)
        size = 1 + product(rest.swapaxes(0, 1), pulled)
        gain, log_det = gain + rest * rest.swapaxes(0, 1) / size, log_det + jnp.log(size[0, 0])
    return gain, log_det


class Sums(NamedTuple):
    """With W the fixed columns and then the response: each subject's Z'Z and Z'W, and W'W."""

    zz: Float[Array, "q q subjects"]
    zw: Float[Array, "q k subjects"]
    ww: Float[Array, "k k"]
    #: The number of values less the number of fixed effects.
    freedom: Array

    def root(self, u: Array) -> Array:
        """A lower-triangular matrix. Through sinh, a few steps reach any ratio of variances."""
        size = len(self.zz)
        return jnp.zeros((size, size), u.dtype).at[np.tril_indices(size)].set(jnp.sinh(u))

    def identified(self, count: Array) -> Array:
        """Whether no two sets of variances give `count` values the same covariance."""
        q, dtype = len(self.zz), self.zz.dtype
        units = np.zeros((q * (q + 1) // 2, q, q), dtype)
        units[np.arange(len(units)), *np.tril_indices(q)] = 1
        units, flat = (units + units.mT).reshape(-1, q * q), self.zz.reshape(q * q, -1)
        pairs = matmul(flat, flat.T).reshape(q, q, q, q).swapaxes(1, 2).reshape(q * q, -1)
        traces = matmul(units, flat.sum(axis=1, keepdims=True))
        gram = jnp.block(
            [[matmul(units, matmul(pairs, units.T)), traces], [traces.T, count[None, None]]]
        )
        scale = jnp.diagonal(gram) ** -0.5
        return jnp.linalg.eigvalsh(gram * jnp.outer(scale, scale))[0] > jnp.finfo(dtype).eps ** 0.7

    def whitened(self, root: Array) -> tuple[Array, Array, Array, Array]:
        """Z'Z, Z'W and W'W with the inverse covariance of the values between, and its log det."""
        gain, log_det = shrinkage(root, self.zz)
        effects = product(gain, self.zw)
        zz = self.zz - product(self.zz, product(gain, self.zz))
        ww = self.ww - sum(matmul(a, b.T) for a, b in zip(self.zw, effects, strict=True))
        return zz, self.zw - product(self.zz, effects), ww, log_det.sum()

    def profile(self, ww: Array) -> Array:
        """The part of the loss that is left when fixed effects and variance are profiled out."""
        logs = jnp.log(jnp.diagonal(jnp.linalg.cholesky(ww)))
        return logs[:-1].sum() + self.freedom * logs[-1]

    def derivatives(self, u: Array, _: object = None) -> tuple[Array, Array, Array]:
        """Minus the restricted log-likelihood without constants, its gradient and its Hessian."""
        root = self.root(u)
        zz, zw, ww, log_det = self.whitened(root)
        q, k = zw.shape[:2]
        # The profile is a log det(ww) - b log det(its fixed part), whose slopes are inverses.
        whole = jnp.linalg.inv(ww)
        fixed = whole - jnp.outer(whole[-1], whole[-1]) / whole[-1, -1]
        a, b = self.freedom / 2, (self.freedom - 1) / 2
        flat = zw.reshape(q * k, -1)
        falls = matmul(flat, flat.T).reshape(q, k, q, k).transpose(0, 2, 1, 3)
        pulls = product(zw, product((a * whole - b * fixed)[..., None], zw.swapaxes(0, 1)))
        # First by the entries of root @ root.T.
        slope = (zz / 2 - pulls).sum(axis=-1)
        pairs = matmul(zz.reshape(q * q, -1), (2 * pulls - zz / 2).reshape(q * q, -1).T)
        bend = pairs.reshape(q, q, q, q).transpose(0, 2, 3, 1).reshape(q * q, q * q)
        for weight, inverse in ((a, whole), (-b, fixed)):
            turned = matmul(falls, inverse)
            bend -= weight * matmul(turned.reshape(q * q, -1), turned.mT.reshape(q * q, -1).T)
        (rows, columns), rise = np.tril_indices(q), jnp.cosh(u)
        half = np.eye(q, dtype=u.dtype)[:, None, rows] * (root[:, columns] * rise[None])[None]
        jacobian = (half + half.swapaxes(0, 1)).reshape(q * q, -1)
        gradient = matmul(slope.ravel(), jacobian)
        hessian = matmul(jacobian.T, matmul((bend + bend.T) / 2, jacobian))
        shared = jnp.where(columns[:, None] == columns, 2 * slope[rows][:, rows], 0)
        hessian += shared * jnp.outer(rise, rise) + jnp.diag(gradient * jnp.tanh(u))
        return log_det / 2 + self.profile(ww), gradient, hessian
