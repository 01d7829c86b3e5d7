"""Starting Newton's method on a subsample, so that a large fit reads all its rows only twice.

1. Newton's method runs on the subsample alone.
2. One pass over all rows, at the same point, gives a step and shows how the subsample's gradient
   and Hessian are off.
3. The subsample, corrected by that difference, takes a second step. What it adds is its estimate
   of the third derivatives, which is where a Newton step errs.
4. Newton's method continues on all rows, and normally finds at once that it has converged.

If the subsample misleads, the search starts afresh on all rows. Only they can end it.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxsurv.inference.newton import NewtonState
from jaxsurv.numerics.precision import matmul

_SUBSAMPLE, _MEASURE, _CORRECTED, _CHECK, _EXACT = range(5)
_SUBSAMPLE_STEPS, _TYPICAL = 12, 0.04


class HeadStart(NamedTuple):
    """The current phase, and the difference between all rows and the subsample at `point`."""

    phase: Array
    point: Array
    gradient: Array
    hessian: Array
    #: Whether the subsample had nearly the curvature of all rows, as it has not for a rare level.
    typical: Array

    @classmethod
    def at(cls, start: Array) -> "HeadStart":
        hessian = jnp.zeros(start.shape * 2, start.dtype)
        return cls(jnp.int32(_SUBSAMPLE), start, start, hessian, jnp.array(False))

    @property
    def thin(self) -> Array:
        """Whether the next evaluation is on the subsample."""
        return (self.phase == _SUBSAMPLE) | (self.phase == _CORRECTED)

    def correct(
        self, u: Array, gradient: Array, hessian: Array
    ) -> tuple["HeadStart", Array, Array]:
        """Record an evaluation, and return the derivatives that the next step should use."""
        first, corrected = self.phase == _SUBSAMPLE, self.phase == _CORRECTED
        gaps = jnp.abs(jnp.diagonal(self.hessian) / jnp.diagonal(hessian) + 1)
        recorded = self._replace(
            typical=jnp.where(self.phase == _MEASURE, jnp.all(gaps < _TYPICAL), self.typical),
            point=u,
            gradient=jnp.where(first, -gradient, self.gradient + gradient),
            hessian=jnp.where(first, -hessian, self.hessian + hessian),
        )
        return (
            recorded,
            jnp.where(
                corrected, recorded.gradient + matmul(self.hessian, u - self.point), gradient
            ),
            jnp.where(corrected, recorded.hessian, hessian),
        )

    def advance(
        self, proposal: Array, state: NewtonState, start: Array, size: Array, steps: Array
    ) -> tuple["HeadStart", Array, NewtonState, Array]:
        """The next phase, point and Newton state, and whether this step counts as an exact one."""
        first, early = self.phase == _SUBSAMPLE, self.phase < _EXACT
        near = state.accepted & (state.decrement < 2e-5 * size)
        stay = first & ~near & (steps < _SUBSAMPLE_STEPS)
        misled = early & ~first & ~(state.accepted & (state.decrement < size))
        phase = jnp.where(misled, _EXACT, jnp.where(early & ~stay, self.phase + 1, self.phase))
        u = jnp.where(misled, start, jnp.where(first & ~stay, self.point, proposal))
        # Values from different phases cannot be compared.
        restart = misled | ((self.phase < _CHECK) & ~stay)
        state = state._replace(value=jnp.where(restart, jnp.inf, state.value))
        return (
            self._replace(phase=phase, typical=self.typical & ~misled),
            u,
            state,
            (self.phase >= _CHECK) & ~misled,
        )
