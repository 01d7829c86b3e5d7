"""Chains of NumPyro's NUTS kernel on a whitened posterior, and their tuning."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from jaxsurv.inference.posterior import Target, find_modes, symmetric_power
from jaxsurv.numerics.precision import matmul

_SPREAD = 1.5  # Of the starting points, in posterior standard deviations.
_PRIOR_DRAWS = 10  # The weight of the current whitening when it is corrected.


class Whitening(NamedTuple):
    """The kernel moves in q, where z = centre + root @ q is roughly standard normal."""

    centre: Array
    root: Array

    def position(self, q: Array) -> Array:
        return self.centre + matmul(self.root, q)


class Chain(NamedTuple):
    """The state of one chain, or of several along a leading axis."""

    q: Array
    potential: Array
    gradient: Array
    step_size: Array
    key: Array  #: Raw key data, which NumPy can hold between calls.


class Trace(NamedTuple):
    """What a chain records at each iteration."""

    q: Array
    gradient: Array
    potential: Array
    diverging: Array
    leapfrog_steps: Array


class Stage(NamedTuple):
    """A run of iterations."""

    iterations: Array
    tune_step: Array
    tune_whitening: Array  #: Afterwards, from this stage's draws.


def start_chains(key: Array, target: Target, chains: int) -> tuple[Chain, Whitening]:
    """Whiten by the curvature at the mode, and scatter the chains more widely than that."""
    modes, lowest, hessian = jax.tree.map(lambda a: a.astype(float), find_modes(target, chains))
    root, inverse = (symmetric_power(hessian, power) for power in (-0.5, 0.5))
    whitening, dimension = Whitening(modes[0], root), modes.shape[1]
    bits = jax.random.bits(key, (chains, dimension + 2), jnp.uint32)
    scatter = (bits[:, 2:].astype(float) / 2.0**31 - 1) * _SPREAD * 3**0.5
    origins = matmul(modes - modes[:1], inverse)

    def start(each: tuple[Array, Array]) -> tuple[Array, Array]:
        """Move back towards the mode while the density is far lower than a normal's would be."""
        origin, away = each

        def retry(now: tuple[Array, Array]) -> tuple[Array, Array]:
            reach = now[0] / 2
            return reach, target.potential(whitening.position(origin + reach * away))

        def implausible(now: tuple[Array, Array]) -> Array:
            return ~(now[1] < lowest + 10 + 5 * dimension) & (now[0] > 1e-3)

        return jax.lax.while_loop(implausible, retry, (jnp.full((), 2.0), jnp.full((), jnp.inf)))

    reach, potential = jax.lax.map(start, (origins, scatter))
    away, step_size = reach[:, None] * scatter, jnp.full(chains, dimension**-0.25, float)
    # The gradient is that of a normal. It serves only the first half-step of the warm-up.
    return Chain(origins + away, potential, away, step_size, bits[:, :2]), whitening


def run_chain(
    chain: Chain,
    target: Target,
    whitening: Whitening,
    stage: Stage,
    target_accept: Array,
    *,
    capacity: int,
    max_tree_depth: int,
) -> tuple[Chain, Trace]:
    """Run one stage. The trace has room for `capacity` iterations, and zeros after the last."""
    initial, transition = hmc(lambda q: target.potential(whitening.position(q)))
    state = initial(
        ParamInfo(chain.q, chain.potential, chain.gradient),
        num_warmup=0,
        step_size=chain.step_size,
        adapt_step_size=False,
        adapt_mass_matrix=False,
        trajectory_length=None,
        max_tree_depth=max_tree_depth,
        rng_key=jax.random.wrap_key_data(chain.key, impl="threefry2x32"),
    )

    def record(now: NamedTuple) -> Trace:
        return Trace(now.z, now.z_grad, now.potential_energy, now.diverging, now.num_steps)  # type: ignore[attr-defined]

    def iterate(i: Array, carry: tuple[Chain, Trace]) -> tuple[Chain, Trace]:
        chain, trace = carry
        now = transition(
            state._replace(
                z=chain.q,
                potential_energy=chain.potential,
                z_grad=chain.gradient,
                adapt_state=state.adapt_state._replace(step_size=chain.step_size),
                rng_key=jax.random.wrap_key_data(chain.key, impl="threefry2x32"),
            )
        )
        # Robbins-Monro. The whitening puts the step size near its target from the start.
        gain = jnp.where(stage.tune_step, 2 * (i.astype(float) + 8) ** -0.6, 0)
        step_size = chain.step_size * jnp.exp(gain * (now.accept_prob - target_accept))
        key = jax.random.key_data(now.rng_key)
        chain = Chain(now.z, now.potential_energy, now.z_grad, step_size, key)
        return chain, jax.tree.map(
            lambda a, new: jax.lax.dynamic_update_index_in_dim(a, new, i, 0), trace, record(now)
        )

    empty = jax.tree.map(lambda a: jnp.zeros((capacity, *a.shape), a.dtype), record(state))
    return jax.lax.fori_loop(0, stage.iterations, iterate, (chain, empty))


def tune(
    chains: Chain, whitening: Whitening, trace: Trace, stage: Stage
) -> tuple[Chain, Whitening]:
    """Pool the chains' step sizes, and correct the whitening for a posterior that is not normal.

    The correction is the geometric mean of the draws' covariance and the inverse covariance of
    their gradients. For a normal posterior the noise in the two cancels.
    """
    kept = (jnp.arange(trace.q.shape[1]) < stage.iterations)[None, :, None]
    identity = jnp.eye(len(whitening.centre))

    def covariance(values: Array) -> Array:
        count = jnp.maximum(stage.iterations, 1).astype(float)
        gaps = jnp.where(kept, values - values.sum(axis=1, keepdims=True) / count, 0)
        gaps = gaps.reshape(-1, len(identity))
        return (matmul(gaps.T, gaps) + _PRIOR_DRAWS * identity) / (
            count * len(values) + _PRIOR_DRAWS
        )

    factor = jnp.linalg.cholesky(covariance(trace.gradient))
    middle = symmetric_power(matmul(factor.T, matmul(covariance(trace.q), factor)), 0.25)
    change = jax.scipy.linalg.solve_triangular(factor.T, middle)
    change = jnp.where(stage.tune_whitening & jnp.isfinite(change).all(), change, identity)
    chains = chains._replace(
        q=jnp.linalg.solve(change, chains.q.T).T,
        gradient=matmul(chains.gradient, change),
        step_size=jnp.where(
            stage.tune_step, jnp.exp(jnp.log(chains.step_size).mean()), chains.step_size
        ),
    )
    return chains, whitening._replace(root=matmul(whitening.root, change))
