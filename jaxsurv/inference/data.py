"""The arrays that a fit takes: checked, given one dtype, and padded to a reusable size."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv.inference.objective import Clusters, Model, Objective, objective_of
from jaxsurv.inference.status import Status
from jaxsurv.messages import refuse_rows
from jaxsurv.numerics.compiling import pad, pad_rows, round_up
from jaxsurv.numerics.precision import as_array, at_top_level, cast, float_type, is_traced
from jaxsurv.outcome import Surv

T = TypeVar("T")

_FEW_ROWS = 2**14


def check_weights(weights: np.ndarray, name: str = "weights") -> None:
    """Refuse weights that are negative or not finite."""
    problem = f"`{name}` is negative, infinite or missing"
    remedy = "A weight is 0 or more; 0 leaves its row out."
    refuse_rows(~((weights >= 0) & (weights < np.inf)), problem, remedy, weights)


def refuse_naive_errors(model: Any, robust: bool | None) -> None:
    """Refuse `robust=False` for a model that makes its own records."""
    if robust is False:
        raise ValueError(
            f"{model} always has sandwich errors, since its rows are dependent or reweighted. "
            "The naive ones, which are wrong, are in `model_covariance`."
        )


def are_counts(weights: Any) -> Any:
    """Whether the weights are whole numbers, and so stand for repeated rows."""
    return (weights == weights.round()).all()


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Data:
    """Covariates, outcomes, weights and cluster numbers from 0, with the same rows."""

    x: Any
    y: Any
    weights: Any
    cluster: Clusters | None
    #: Whether to use the sandwich; None leaves it to the values of traced weights.
    robust: bool | None = field(metadata={"static": True})

    def objective(self, model: Model) -> Objective:
        """The model's objective on these data."""
        objective = objective_of(model, self.x, self.y, self.weights)
        if self.cluster is None:
            return objective
        number, used = self.cluster.number, self.weights != 0
        alone = (
            jnp.where(used, number, self.cluster.count).min() >= jnp.where(used, number, 0).max()
        )
        status = jnp.where(alone, Status.INVALID_DATA.value, objective.status)
        return replace(objective, status=status)  # type: ignore[type-var]

    def choose(self, robust: Callable[[], T], plain: Callable[[], T]) -> T:
        """One of two results, by whether these data call for the sandwich."""
        if self.robust is None:
            return jax.lax.cond(are_counts(self.weights), plain, robust)
        return robust() if self.robust else plain()


def prepare(
    model: Any,
    x: Any,
    y: Surv,
    weights: Any,
    cluster: Any,
    robust: bool | None,
    padded_size: Callable[[int], int],
) -> tuple[Model, Data]:
    """Gather the arguments of `maximize` or `nuts`, and find the model that is really fitted."""
    if not isinstance(y, Surv):
        raise TypeError(f"`y` must be a js.Surv(time, event), not {type(y).__name__}.")
    if len(y.shape) != 1 or len(y) == 0:
        raise ValueError(
            f"`y` must have one axis of at least one row, got shape {y.shape}. "
            "Map over replicates with `js.batched` or `jax.vmap`."
        )
    rows = len(y)
    weights, cluster = (
        one_per_row(a, n, rows) for a, n in [(weights, "weights"), (cluster, "cluster")]
    )
    if weights is not None and not is_traced(weights):
        check_weights(np.asarray(weights))
    if hasattr(model, "records"):
        refuse_naive_errors(model, robust)
        (model, x, y, weights, cluster), robust = model.records(x, y, weights, cluster), True
    x = model.design(x, rows) if hasattr(model, "design") else jax.tree.map(as_array, x)
    if robust is None and not (cluster is None and is_traced(weights)):
        robust = cluster is not None or not (weights is None or are_counts(np.asarray(weights)))
    cluster = None if cluster is None or not robust else _number_clusters(cluster)
    dtype = float_type(x, y)
    x, y = cast((x, y), dtype)
    if (
        at_top_level()
        and (hasattr(model, "objective") or hasattr(model, "arrange"))
        and _on_host(x)
    ):
        size = padded_size(rows)
        weights = pad(
            np.broadcast_to(np.asarray(1 if weights is None else weights, dtype), rows), size, 0
        )
        x, y, cluster = pad_rows((x, y, cluster), rows, size)
    elif weights is None:
        weights = np.ones(rows, dtype)
    weights = weights.astype(dtype, copy=False)
    if hasattr(model, "arrange"):
        model, x, y = model.arrange(x, y, weights, cluster)
    if cluster is not None:
        many = len(cluster) > _FEW_ROWS and not is_traced(cluster)
        count = round_up(max(int(cluster.max()) + 1, _FEW_ROWS), 1) if many else len(cluster)
        cluster = Clusters(cluster, min(count, len(cluster)))
    return model, Data(x, y, weights, cluster, robust)


def _on_host(tree: Any) -> bool:
    return not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(tree))


def one_per_row(values: Any, name: str, rows: int) -> Any:
    """An optional argument as an array, if it has one value for each row."""
    if values is not None and (values := as_array(values)).shape != (rows,):
        raise ValueError(f"`{name}` needs one value for each of {rows} rows, got {values.shape}.")
    return values


def number_labels(labels: Any, name: str) -> Any:
    """Labels as numbers that are at least 0, and less than the number of rows."""
    if is_traced(labels):
        return jnp.unique(labels, return_inverse=True, size=len(labels))[1]
    labels = np.asarray(labels)
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < len(labels):
        return labels.astype(np.intp, copy=False)
    refuse_rows(labels != labels, f"`{name}` is missing", "Label or drop those rows.")
    return np.unique(labels, return_inverse=True)[1]


def _number_clusters(labels: Any) -> Any:
    numbers = number_labels(labels, "cluster")
    if not is_traced(numbers) and numbers.min() == numbers.max():
        raise ValueError("`cluster` has one value only; sandwich errors need many clusters.")
    return numbers
