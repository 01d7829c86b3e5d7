"""The model that users hold, and the part of it that compiled code depends on."""

import math
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxsurv.distributions.binned import Binned
from jaxsurv.inference.data import Data
from jaxsurv.inference.maximize import Result
from jaxsurv.inference.sandwich import invert, sandwich
from jaxsurv.messages import listing
from jaxsurv.models.design import Design, Params
from jaxsurv.models.mtlr import linear
from jaxsurv.models.mtlr.folds import deal
from jaxsurv.models.mtlr.intervals import MAX_CUTS, quantile_cuts
from jaxsurv.models.mtlr.likelihood import Ranges, log_likelihood, to_logits
from jaxsurv.models.mtlr.networks import MLP, Wrapped
from jaxsurv.models.mtlr.objective import NormalPriorObjective
from jaxsurv.models.mtlr.problem import Arranged, Problem
from jaxsurv.numerics.compiling import FAST_RUN, jit
from jaxsurv.numerics.precision import as_array, cast, float_type, keeps_float64, matmul
from jaxsurv.numerics.segments import library
from jaxsurv.outcome import Surv

#: With this many rows, one fold of the five is enough to choose the penalty.
_MANY_ROWS = 2**16


@dataclass(frozen=True)
class Training:
    """How a neural MTLR is trained.

    Args:
        epochs: The most passes over the data.
        batch_size: The rows of one step.
        patience: Stop after this many epochs without a lower validation loss, and go back to the
            best weights. None trains for all the epochs and keeps the last.
        validation: The share of rows that is held out, unless validation data are given.
        seed: Of the initial weights, the held-out rows, the batches and dropout.
    """

    epochs: int = 500
    batch_size: int = 128
    patience: int | None = 15
    validation: float = 0.15
    seed: int = 0

    def __post_init__(self) -> None:
        counts = {"epochs": self.epochs, "batch_size": self.batch_size, "patience": self.patience}
        for name, count in counts.items():
            optional = name == "patience" and count is None
            if not (optional or (isinstance(count, int | np.integer) and count > 0)):
                raise ValueError(f"`{name}` must be a positive whole number, got {count!r}.")
        if not 0 <= self.validation <= 0.5:
            raise ValueError(f"`validation` is a share from 0 to 0.5, got {self.validation}.")


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class MTLRResult(Result):
    """Its covariances are of the bias and the weights, and are None unless they were asked for."""

    l2: Array
    #: The mean negative log-likelihood plus the penalty.
    objective: Array
    #: The penalties that were tried and their held-out losses, if `l2` was cross-validated.
    path: linear.Path | None
    #: The standard deviations by which the features were divided.
    scale: Array


@dataclass(frozen=True)
class Kernel:
    """An MTLR without its numbers, which travel as arrays."""

    standardize: bool = True
    encoder: Any = None
    unpenalised: bool = False

    def design(self, x: Any, rows: int | None = None) -> Any:
        """A matrix as a design; for a user's own encoder, any arrays."""
        if isinstance(self.encoder, Wrapped) and not isinstance(x, Design):
            return jax.tree.map(as_array, x.to_numpy() if hasattr(x, "to_numpy") else x)
        design = Design.single(x, rows, "MTLR")
        if design.monotonic or any(
            a is not None for a in (design.offset, design.strata, design.rows)
        ):
            raise ValueError("MTLR takes plain features, without an offset, strata or mo().")
        return design.replace(intercept=False)

    def logits(self, params: Params, x: Any, key: Any = None) -> Float[Array, "intervals rows"]:
        x = x.x if isinstance(x, Design) else x
        dtype = params["bias"].dtype
        if self.encoder is None:
            features = jnp.asarray(x, dtype)
        else:
            if "centre" in params:
                centre, scale = params["centre"][None], params["scale"][None]
                x = (jnp.asarray(x, centre.dtype) - centre) / scale
            features = self.encoder.apply(params["encoder"], cast(x, dtype), key).astype(dtype)
        return matmul(to_logits(params["weights"]), features.T) + to_logits(params["bias"])[:, None]

    def predictors(self, params: Params, x: Any) -> list[Array]:
        return [self.logits(params, self.design(x))]

    def from_predictors(self, params: Params, x: Any, predictors: list[Array]) -> Binned:
        log_probability = jax.nn.log_softmax(predictors[0], axis=0)
        return Binned(jax.lax.stop_gradient(params["cuts"]), log_probability.T)

    def distribution(self, params: Params, x: Any) -> Binned:
        return self.from_predictors(params, x, self.predictors(params, x))

    def objective(self, x: Design, y: Arranged, weights: Array) -> NormalPriorObjective:
        return NormalPriorObjective.penalised(Problem.of(x, y, weights, self.standardize), y.l2)

    @jit("self", "optimizer", "max_steps", "covariance", options=FAST_RUN)
    def maximize(
        self, data: Data, optimizer: Any, max_steps: int | None, covariance: Any
    ) -> Result:
        problem = Problem.of(data.x, data.y, data.weights, self.standardize)
        tuned = data.y.fold is not None and data.x.width > 0
        folds = tuned * (1 if len(data.weights) > _MANY_ROWS else linear.FOLDS)
        found = linear.fit(problem, folds, self.unpenalised, optimizer, max_steps)
        coef, objective = found.solution.coef, found.solution.objective
        params, errors = problem.params(coef), (None, None, None)
        if covariance:
            errors = _covariances(problem, found.l2, coef, data)
        log_likelihood = -problem.loss(coef, problem.weights)[0]
        estimates = (params["bias"], params["weights"], errors, log_likelihood, objective)
        bias, weights, errors, log_likelihood, objective = jax.tree.map(
            lambda a: jnp.where(found.status == 0, a, jnp.nan), estimates
        )
        none = jnp.zeros(len(bias), bool)
        culprit = OrderedDict(
            bias=none, weights=none[:, None] | found.culprit[None], cuts=problem.support.blurred
        )
        return MTLRResult(
            OrderedDict(params, bias=bias, weights=weights),
            errors[0],
            errors[1],
            errors[2],
            log_likelihood,
            found.status,
            culprit,
            found.solution.steps,
            found.l2,
            objective,
            found.path,
            problem.scale,
        )


def _covariances(problem: Problem, l2: Array, coef: Array, data: Data) -> Any:
    """Standard errors, and the covariance with and without the sandwich."""
    objective = NormalPriorObjective.penalised(problem, l2, coef)
    u = objective.start

    def estimated(u: Array) -> Any:
        return OrderedDict(list(objective.params(u).items())[:2])

    bread = invert(objective.derivatives(u)[2], jnp.ones(len(u), bool))
    variance = data.choose(lambda: sandwich(objective, u, bread, data.cluster), lambda: bread)
    jacobian = jax.jacfwd(lambda u: ravel_pytree(estimated(u))[0])(u)
    covariance, plain = (matmul(jacobian, matmul(v, jacobian.T)) for v in (variance, bread))
    return ravel_pytree(estimated(u))[1](jnp.sqrt(jnp.diagonal(covariance))), covariance, plain


@dataclass(frozen=True)
class MTLR:
    """Multi-task logistic regression (Yu, Greiner, Lin and Baracos, 2011).

    m cuts divide time into [0, t_1), ..., [t_m, inf). Cut j has the score bias_j + weights_j . x,
    and an interval's logit is the sum of the scores of the cuts after it. The parameters are
    `"bias"`, `"weights"` (cuts x features, on the features as given) and `"cuts"`.

    Args:
        cuts: Increasing times; or how many to place at quantiles of the observed times. By
            default the square root of the number of rows, up to 50.
        l2: The objective is the mean negative log-likelihood plus l2 / 2 times the squared
            weights. By default it is cross-validated, and 0 with an encoder.
        smoothness: The same factor for the squared differences between consecutive cuts' weights.
        standardize: Whether features are scaled to unit standard deviation, for the penalty or
            for the encoder. By default they are, except for your own encoder.
        encoder: `js.MLP()` or a pair `(apply, params)`, which makes the model neural.
            `apply(params, x)` gives rows x features. If it has an argument `key`, that is a
            random key in training and None otherwise.
        training: Options for a neural model.
    """

    cuts: Any = None
    l2: float | None = None
    smoothness: float = 0.0
    standardize: bool | None = None
    encoder: Any = field(default=None, hash=False)
    training: Training = Training()

    risk_sign: ClassVar[int] = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "cuts", _checked_cuts(self.cuts))
        penalties = {"l2": 0 if self.l2 is None else self.l2, "smoothness": self.smoothness}
        for name, value in penalties.items():
            if isinstance(value, str) or not 0 <= value < math.inf:
                raise ValueError(f"`{name}` must be a finite number from 0, got {value!r}.")
        self.kernel  # noqa: B018  It checks the encoder.

    def __repr__(self) -> str:
        cuts = len(self.cuts) if isinstance(self.cuts, tuple) and len(self.cuts) > 8 else self.cuts
        own = self.encoder if self.encoder is None or isinstance(self.encoder, MLP) else ...
        given = {"cuts": cuts, "l2": self.l2, "smoothness": self.smoothness or None, "encoder": own}
        shown = (f"{name}={'...' if v is ... else v}" for name, v in given.items() if v is not None)
        return f"MTLR({', '.join(shown)})"

    @property
    def kernel(self) -> Kernel:
        own = not (self.encoder is None or isinstance(self.encoder, MLP))
        encoder = Wrapped.of(self.encoder)[0] if own else self.encoder
        return Kernel(
            not own if self.standardize is None else self.standardize, encoder, self.l2 == 0
        )

    def design(self, x: Any, rows: int | None = None) -> Any:
        return self.kernel.design(x, rows)

    def place_cuts(self, y: Surv, weights: Any) -> Any:
        """The cuts, for these outcomes."""
        if isinstance(self.cuts, tuple):
            return np.array(self.cuts, y.lower.dtype)
        return quantile_cuts(y, 1 if weights is None else weights, self.cuts)

    def arrange(
        self, x: Design, y: Surv, weights: Any, cluster: Any
    ) -> tuple[Kernel, Design, Arranged]:
        """What `maximize` and `nuts` work on."""
        if self.encoder is not None:
            raise TypeError("A neural MTLR is trained by `js.train`, or by `js.fit` from a table.")
        xp, cuts = library(y, weights), self.place_cuts(y, weights)
        events = xp.sum(xp.where(y.event, weights, 0))
        l2, smoothness = (xp.asarray(a or 0, weights.dtype) for a in (self.l2, self.smoothness))
        fold = deal(x.x, y, weights, cluster, linear.FOLDS) if self.l2 is None else None
        valid = ~xp.isnan(y.lower).any()
        return (
            self.kernel,
            x,
            Arranged(cuts, Ranges.of(cuts, y), events, l2, smoothness, valid, fold),
        )

    @keeps_float64
    def distribution(self, params: Params, x: Any) -> Binned:
        """Each row's distribution. Its `log_probability` is rows x intervals."""
        return self.kernel.distribution(jax.tree.map(jnp.asarray, params), x)

    @keeps_float64
    def log_likelihood(self, params: Params, x: Any, y: Surv) -> Float[Array, " rows"]:
        """The log-probability that each row's event is in one of the intervals that it allows."""
        dtype = float_type(params)
        params, y = cast(jax.tree.map(jnp.asarray, params), dtype), cast(y, dtype)
        logits = self.kernel.logits(params, self.design(x, len(y)))
        values = log_likelihood(logits, Ranges.of(params["cuts"], y))
        return jnp.where(jnp.isnan(y.lower), jnp.nan, values)


def _checked_cuts(cuts: Any) -> Any:
    given = np.asarray(cuts)
    if cuts is None or (given.ndim == 0 and given.dtype.kind in "iu" and 0 < given <= MAX_CUTS):
        return None if cuts is None else int(given)
    if given.ndim != 1 or given.dtype.kind not in "iuf" or not 0 < len(given) <= MAX_CUTS:
        raise ValueError(
            f"`cuts` is a count from 1 to {MAX_CUTS}, or a list of times; got {cuts!r:.60}."
        )
    if (bad := given[~((given > 0) & (given < np.inf))]).size:
        raise ValueError(
            f"`cuts` must be positive and finite, but has {listing(bad)}. Leave those out: the "
            "first interval always starts at 0, and the last has no end."
        )
    if (bad := np.flatnonzero(np.diff(given.astype(float)) <= 0)).size:
        raise ValueError(
            f"`cuts` must increase, but {given[bad[0]]:g} is followed by {given[bad[0] + 1]:g}. "
            "Sort them and drop repeats."
        )
    return tuple(given.tolist())
