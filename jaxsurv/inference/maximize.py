"""Maximum likelihood."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jaxsurv.inference.data import Data, prepare
from jaxsurv.inference.objective import Model, Objective
from jaxsurv.inference.sandwich import invert, sandwich
from jaxsurv.inference.solve import solve
from jaxsurv.inference.status import Status
from jaxsurv.numerics import devices
from jaxsurv.numerics.compiling import jit, round_up
from jaxsurv.numerics.precision import at_top_level, keeps_float64, matmul, to_host
from jaxsurv.outcome import Surv


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Result:
    """A maximum-likelihood fit. Unless it converged, every estimate in it is NaN.

    Matrices follow the order of `jax.flatten_util.ravel_pytree(params)`.
    """

    #: The estimates, in the model's own structure.
    params: Any
    #: Standard errors from `covariance`, in the structure of `params`.
    std_error: Any
    #: The sandwich where that applies, or else `model_covariance`.
    covariance: Array
    #: The inverse of the observed information.
    model_covariance: Array
    #: Summed over rows, constants included, without any penalty.
    log_likelihood: Array
    #: A `Status`, as an integer.
    status: Array
    #: True for the parameters behind a failure, in the structure of `params`.
    culprit: Any
    #: How often the optimiser evaluated the likelihood.
    steps: Array

    @property
    def converged(self) -> Array:
        """Whether a finite, unique optimum was reached."""
        return self.status == Status.CONVERGED.value


@keeps_float64
def maximize(
    model: Any,
    x: Any,
    y: Surv,
    *,
    weights: Any = None,
    cluster: Any = None,
    robust: bool | None = None,
    optimizer: Any = None,
    max_steps: int | None = None,
    covariance: bool = False,
    shard_rows: bool | None = None,
) -> Result:
    """Fit a model by maximum likelihood. Works under `jit`, `vmap` and `grad`.

    Args:
        model: For example `js.Parametric(js.Weibull)`.
        x: Rows x covariates, without an intercept column, or a `js.Design`.
        y: The outcomes.
        weights: Multiply each row's log-likelihood.
        cluster: A label for each row; rows with the same label may be dependent.
        robust: Whether `covariance` is the sandwich. By default it is when there are clusters or
            weights that are not whole numbers.
        optimizer: Any optax optimiser, instead of damped Newton. It minimises the loss per
            event on standardised covariates; Newton steps check and finish its answer.
        max_steps: By default 200 for Newton's method and 20,000 for other optimisers.
        covariance: Whether to compute it for `MTLR`, where it costs more than the fit. Other
            models always have it.
        shard_rows: Whether each device holds only a part of the rows. By default it does when they
            would fill one. Not under `jit` or `vmap`.
    """

    def fit(model: Any, data: Data) -> Result:
        if hasattr(model, "maximize"):
            return model.maximize(data, optimizer, max_steps, covariance)
        return _maximize(model, data, optimizer, max_steps)

    if shard_rows is None:
        shard_rows = at_top_level() and devices.exceeds_a_device((x, y))
    if not shard_rows:
        return fit(*prepare(model, x, y, weights, cluster, robust, _padded_size))
    if not at_top_level():
        raise ValueError(
            "`shard_rows` places concrete rows, so it cannot be under `jit` or `vmap`."
        )
    mesh, given = devices.device_mesh(), to_host((x, y, weights, cluster))
    model, data = prepare(
        model, *given, robust, lambda rows: -(-_padded_size(rows) // mesh.size) * mesh.size
    )
    data = devices.place_rows(data, mesh, len(data.weights))
    with jax.set_mesh(mesh):
        return to_host(fit(model, data))


def _padded_size(rows: int) -> int:
    """Small fits take less time than the call, so they can all share one compiled program."""
    return max(2048, round_up(rows, 1 if rows <= 2**14 else 4 if rows <= 2**18 else 16))


@jit("model", "optimizer", "max_steps")
def _maximize(model: Model, data: Data, optimizer: Any, max_steps: int | None) -> Result:
    objective = data.objective(model)
    found = solve(jax.lax.stop_gradient(objective), optimizer, max_steps)
    u, loss, hessian = _optimum(objective, found.u, found.loss, found.hessian, found.free)
    loss -= objective.penalty(u)
    bread = invert(hessian, found.free)
    variance = data.choose(lambda: sandwich(objective, u, bread, data.cluster), lambda: bread)

    flat, unravel = ravel_pytree(objective.params(u))
    jacobian = jax.jacfwd(lambda u: ravel_pytree(objective.params(u))[0])(u)
    covariance, plain = (matmul(jacobian, matmul(v, jacobian.T)) for v in (variance, bread))
    variances = jnp.diagonal(covariance)
    error = jnp.where(variances <= 0, 0, jnp.sqrt(jnp.where(variances <= 0, 1, variances)))
    flat, error, covariance, plain, loss = (
        jnp.where(found.status == Status.CONVERGED.value, a, jnp.nan)
        for a in (flat, error, covariance, plain, loss)
    )
    blamed = jnp.any((jacobian != 0) & found.culprit[None], axis=1).astype(flat.dtype)
    culprit = jax.tree.map(lambda a: a > 0, unravel(blamed))
    return Result(
        unravel(flat), unravel(error), covariance, plain, -loss, found.status, culprit, found.steps
    )


@jax.custom_jvp
def _optimum(
    objective: Objective, u: Array, loss: Array, hessian: Array, free: Array
) -> tuple[Array, Array, Array]:
    """A solution that was found without derivatives, as a differentiable function of the data."""
    return u, loss, hessian


@_optimum.defjvp
def _implicit_derivative(primals: Any, tangents: Any) -> Any:
    objective, free, change = primals[0], primals[-1], tangents[0]
    u, _, hessian = result = _optimum(*primals)
    pull = jax.jvp(lambda o: o.derivatives(u)[1], (objective,), (change,))[1]
    shift = -matmul(invert(hessian, free), pull)
    loss, _, curvature = jax.jvp(lambda o, u: o.derivatives(u), (objective, u), (change, shift))[1]
    return result, (shift, loss, curvature)
