"""What inference needs from a model, and the general way to get it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxsurv.distributions.base import Distribution
from jaxsurv.inference.status import Status
from jaxsurv.outcome import Surv

if TYPE_CHECKING:
    from jaxsurv.inference.priors import Prior


class Model(Protocol):
    """An immutable, hashable description of a model. `params` is any pytree of arrays.

    A model may also define:

    - `objective(x, y, weights)`, which returns a faster `Objective`;
    - `arrange(x, y, weights, cluster)`, which returns the model, `x` and `y` that compiled code
      gets. It sees NumPy arrays where the data are concrete, and so can sort them on the host;
    - `maximize(data, optimizer, max_steps, covariance)`, if Newton's method does not suit it;
    - `records(x, y, weights, cluster)`, which returns the `Records` to fit instead.
    """

    def start(self, x: Any, y: Surv, weights: Array) -> Any:
        """Parameters at which the likelihood is finite."""

    def log_likelihood(self, params: Any, x: Any, y: Surv) -> Float[Array, " rows"]:
        """Each row's log-likelihood."""

    def distribution(self, params: Any, x: Any) -> Distribution:
        """Each row's lifetime distribution."""


class Records(NamedTuple):
    """A model, and the rows to fit it to."""

    model: Any
    x: Any
    y: Surv
    weights: Any
    cluster: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's cluster, as a number from 0 to below `count`."""

    number: Any
    count: int = field(metadata={"static": True})


def by_cluster(values: Array, cluster: Clusters | None) -> Array:
    """The total of each cluster's rows; without clusters, the rows."""
    return values if cluster is None else jax.ops.segment_sum(values, cluster.number, cluster.count)


class Objective(ABC):
    """A model and its data, as a pytree: the likelihood of a flat, unconstrained vector `u`."""

    #: Where to start.
    start: Array
    #: The amount of information, such as the weighted number of events. Tolerances follow it.
    size: Array
    #: `Status.CONVERGED` unless the data rule a fit out.
    status: Array

    @abstractmethod
    def params(self, u: Array) -> Any:
        """The model's parameters at `u`."""

    @abstractmethod
    def contributions(self, u: Array) -> Float[Array, " rows"]:
        """Each row's log-likelihood times its weight."""

    @abstractmethod
    def prior(self, priors: Mapping[Any, Any]) -> "Prior":
        """The user's priors, completed by the model's defaults."""

    def loss(self, u: Array) -> Array:
        """Minus the log-likelihood, plus any penalty."""
        return -self.contributions(u).sum()

    def penalty(self, u: Array) -> Any:
        """The part of `loss` that is not the likelihood's."""
        return 0

    def derivatives(self, u: Array, thin: Any = None) -> tuple[Array, Array, Array]:
        """The loss, its gradient and its Hessian; estimated from a subsample if `thin`."""

        def gradient(u: Array) -> tuple[Array, tuple[Array, Array]]:
            value, slope = jax.value_and_grad(self.loss)(u)
            return slope, (value, slope)

        hessian, (value, slope) = jax.jacfwd(gradient, has_aux=True)(u)
        return value, slope, hessian

    def scores(self, u: Array, cluster: Clusters | None = None) -> Float[Array, "units u"]:
        """The gradient of each row's contribution, or of each cluster's."""
        return by_cluster(jax.jacfwd(self.contributions)(u), cluster)

    def overflows(self, u: Array) -> Any:
        """Whether a search that stalled at `u` did so on its way to infinity."""
        return False

    def given(self, priors: Mapping[Any, Any]) -> "Objective":
        """The objective to sample, for one whose `loss` includes its priors."""
        return self

    def cached(self) -> "Objective":
        """The same objective, spending memory so that `loss` is cheap to call many times."""
        return self

    def head_start(self) -> Any:
        """A `HeadStart` or a `Chord` if the first Newton steps should use a subsample."""
        return None

    @property
    def signs(self) -> np.ndarray | None:
        """The regions that `u` may lie in, one per row, as constraints `sign * u >= 0`."""
        return None


def weigh(values: Array, weights: Array) -> Array:
    """`values * weights`, where a row of weight zero adds nothing even if it is not finite."""
    return weights * jnp.where((weights == 0) & ~jnp.isfinite(values), 0, values)


def data_status(valid: Array, events: Array) -> Array:
    """Whether the data allow a fit."""
    status = jnp.where(events > 0, Status.CONVERGED.value, Status.NO_EVENTS.value)
    return jnp.where(valid, status, Status.INVALID_DATA.value).astype(jnp.int32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class _AnyModel(Objective):
    model: Model = field(metadata={"static": True})
    x: Any
    y: Surv
    weights: Array
    template: Any
    start: Array
    size: Array
    status: Array

    def params(self, u: Array) -> Any:
        return ravel_pytree(self.template)[1](u)

    def contributions(self, u: Array) -> Array:
        return weigh(self.model.log_likelihood(self.params(u), self.x, self.y), self.weights)

    def prior(self, priors: Mapping[Any, Any]) -> "Prior":
        from jaxsurv.inference.priors import NamedPriors

        return NamedPriors.of(self.template, priors)


def objective_of(model: Model, x: Any, y: Surv, weights: Array) -> Objective:
    """The model's own objective, or one that differentiates its log-likelihood."""
    if hasattr(model, "objective"):
        return model.objective(x, y, weights)
    if not hasattr(model, "log_likelihood"):
        raise TypeError(f"{model} has no likelihood to maximise or sample.")
    template = jax.tree.map(lambda a: jnp.asarray(a, weights.dtype), model.start(x, y, weights))
    events = jnp.sum(jnp.where(y.event, weights, 0))
    status = data_status(jnp.all(weights >= 0) & ~jnp.isnan(y.lower).any(), events)
    return _AnyModel(model, x, y, weights, template, ravel_pytree(template)[0], events, status)
