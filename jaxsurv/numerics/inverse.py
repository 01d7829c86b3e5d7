"""The inverse of a positive definite matrix."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

#: Up to this size, calling a library costs more than the arithmetic.
_SMALL = 10


def positive_inverse(matrix: Float[Array, "size size"]) -> Float[Array, "size size"]:
    """The inverse, or NaN unless the matrix is positive definite."""
    size = len(matrix)
    if not 0 < size <= _SMALL:
        return cho_solve((jnp.linalg.cholesky(matrix), True), jnp.eye(size, dtype=matrix.dtype))

    def sweep(rest: Array, k: Array) -> tuple[Array, None]:
        """The sweep operator of Goodnight (1979), in its symmetric form."""
        own, pivot = jnp.arange(size, dtype=k.dtype) == k, rest[k, k]
        row = jnp.where(own, -1, rest[k])
        change = jnp.outer(row, row) * jnp.where(pivot > 0, 1 / pivot, jnp.nan)
        return jnp.where(own[:, None] | own[None], 0, rest) - change, None

    return -jax.lax.scan(sweep, (matrix + matrix.T) / 2, jnp.arange(size, dtype="int32"))[0]
