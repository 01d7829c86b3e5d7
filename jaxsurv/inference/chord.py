"""A head start for objectives whose gradient is much cheaper than their Hessian.

1. Newton's method runs on a subsample alone.
2. Steps follow the gradient of all rows with the subsample's last Hessian: the chord method.
3. Newton's method continues on all rows, and normally finds at once that it has converged.

If the subsample misleads, the search starts afresh on all rows. Only they can end it.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.inference.newton import NewtonState

SUBSAMPLE, GRADIENT, EXACT = range(3)
_SUBSAMPLE_STEPS, _TYPICAL = 12, 0.1


class Chord(NamedTuple):
    """It has the methods of `HeadStart`, but `thin` is one of the three phases."""

    thin: Array
    hessian: Array
    #: The Newton decrement at the previous step of this phase.
    decrement: Array
    typical: Array

    @classmethod
    def at(cls, start: Array) -> "Chord":
        hessian, far = jnp.zeros(start.shape * 2, start.dtype), jnp.array(jnp.inf, start.dtype)
        return cls(jnp.int32(SUBSAMPLE), hessian, far, jnp.array(False))

    def correct(self, u: Array, gradient: Array, hessian: Array) -> tuple["Chord", Array, Array]:
        kept = jnp.where(self.thin == SUBSAMPLE, hessian, self.hessian)
        gaps = jnp.abs(jnp.diagonal(kept) / jnp.diagonal(hessian) - 1)
        typical = (self.thin == EXACT) & jnp.all(gaps < _TYPICAL)
        recorded = self._replace(hessian=kept, typical=typical)
        return recorded, gradient, jnp.where(self.thin == EXACT, hessian, kept)

    def advance(
        self, proposal: Array, state: NewtonState, start: Array, size: Array, steps: Array
    ) -> tuple["Chord", Array, NewtonState, Array]:
        first, second, now = self.thin == SUBSAMPLE, self.thin == GRADIENT, state.decrement
        # This much gain is less than the subsample's own error leaves.
        near = state.accepted & (now < 2e-3 * size)
        misled = second & ~(state.accepted & (now < size / 10))
        # The next decrement should fall by the same factor as the last.
        done = jnp.isfinite(self.decrement) & (now / self.decrement * now < 5e-10 * size)
        slow = ~(now < self.decrement / 10) | (now < 1e-12 * size)
        onward = first & (near | (steps >= _SUBSAMPLE_STEPS)) | second & (misled | done | slow)
        state = state._replace(value=jnp.where(first & onward | misled, jnp.inf, state.value))
        after = self._replace(
            thin=self.thin + onward.astype(jnp.int32), decrement=jnp.where(second, now, jnp.inf)
        )
        return after, jnp.where(misled, start, proposal), state, self.thin == EXACT
