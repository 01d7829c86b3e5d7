"""Training a neural MTLR on arrays, and what comes of it."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from jaxsurv.distributions.binned import Binned
from jaxsurv.frame.evaluation import evaluate
from jaxsurv.frame.report import Saved
from jaxsurv.inference.data import number_labels, one_per_row
from jaxsurv.models.mtlr import training
from jaxsurv.models.mtlr.feeding import Batch, Feed
from jaxsurv.models.mtlr.model import MTLR, Kernel
from jaxsurv.models.mtlr.networks import Wrapped
from jaxsurv.models.partly_conditional import PartlyConditional
from jaxsurv.numerics.compiling import FAST_RUN, jit, pad_rows, round_up
from jaxsurv.numerics.precision import cast, precision, to_host

SECONDS_BEFORE_PROGRESS = 5
_ROWS_AT_ONCE = 2**13


class Trained(Saved):
    """A neural MTLR; see `train`."""

    def __init__(self, model: MTLR, params: Any, history: training.History) -> None:
        self.model, self.params = model, params
        #: The epoch whose weights were kept, counted from 1.
        self.best_epoch = history.best
        epochs = pd.RangeIndex(1, len(history.training) + 1, name="epoch")
        #: Mean negative log-likelihoods. The training loss is as it was met, with dropout.
        self.history = pd.DataFrame({"training": history.training}, epochs)
        if history.validation is not None:
            self.history["validation"] = history.validation

    @property
    def encoder_params(self) -> Any:
        """The encoder's trained parameters, in the structure that it was given."""
        encoder = self.model.kernel.encoder
        own = self.params["encoder"]
        return encoder.whole(own) if isinstance(encoder, Wrapped) else own

    def distribution(self, x: Any) -> Binned:
        """Each row's distribution, worked out a few thousand rows at a time."""
        return distribution(self.model.kernel, self.params, x)

    def evaluate(self, x: Any, y: Any, weights: Any = None) -> pd.Series:
        """The loss, the concordance and the integrated Brier score on test rows."""
        x, y, weights = Batch.of(self.model.kernel, x, y, weights)
        return evaluate(self.distribution(x), y, weights)

    def plot_history(self, *, ax: Any = None, save: str | Path | None = None) -> Any:
        """The losses by epoch, with the epoch that was kept."""
        from jaxsurv.plots.mtlr import losses

        return losses(self.history, self.best_epoch, ax=ax, save=save)

    def describe(self) -> str:
        best = ", ".join(
            f"{name} {loss:.4f}" for name, loss in self.history.loc[self.best_epoch].items()
        )
        return f"Kept epoch {self.best_epoch} of {len(self.history)}, with the losses: {best}"

    def __repr__(self) -> str:
        return f"{self.model}: {len(self.params['cuts']) + 1} intervals\n{self.describe()}"


def distribution(kernel: Kernel, params: Any, x: Any) -> Binned:
    """`kernel.distribution` on the host, in bounded memory."""
    x, dtype = to_host(kernel.design(x)), params["bias"].dtype
    x = getattr(x, "x", x)
    rows = len(jax.tree.leaves(x)[0])
    size, parts = min(_ROWS_AT_ONCE, max(64, round_up(rows, 1))), []
    with precision(dtype):
        for first in range(0, rows, size):
            count = min(size, rows - first)
            some = jax.tree.map(lambda a: a[first : first + size], x)  # noqa: B023
            law = _distribution(kernel, params, pad_rows(cast(some, dtype), count, size))
            parts.append(np.asarray(law.log_probability)[:count])
    return Binned(params["cuts"], np.concatenate(parts))


_distribution = jit("self", options=FAST_RUN)(Kernel.distribution)


def train(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    weights: Any = None,
    cluster: Any = None,
    validation: Any = None,
    optimizer: Any = None,
    progress: bool | None = None,
    dtype: Any = np.float32,
) -> Trained:
    """Train an MTLR and its encoder together, in minibatches.

    Args:
        model: For example `js.MTLR(encoder=js.MLP())`. Its `training` has the other options.
        x: Any array, or pytree of arrays, whose first axis is the rows. For data that do not fit
            in memory: a function that returns an iterator of `(x, y)` or `(x, y, weights)`.
        y: The outcomes, unless they come with the batches.
        weights: Multiply each row's log-likelihood.
        cluster: A label for each row. Rows with the same label are held out together.
        validation: `(x, y)`, `(x, y, weights)` or a function like `x`. By default a share of the
            rows is held out, except from an iterator.
        optimizer: Any optax optimiser. By default Adam, at a learning rate of 0.001.
        progress: Whether to show a progress bar. By default one appears after 5 seconds.
        dtype: Of the computation.

    Raises:
        FitError: If the loss becomes NaN.
    """
    if isinstance(model, PartlyConditional):
        if isinstance(validation, tuple):
            validation = model.records(*validation, *[None] * (4 - len(validation)))[1:4]
        model, x, y, weights, cluster = model.records(x, y, weights, cluster)
    if not isinstance(model, MTLR) or model.encoder is None:
        raise TypeError("`js.train` takes js.MTLR(encoder=...). For other models, use js.maximize.")
    kernel, options, checks = model.kernel, model.training, None
    if isinstance(validation, tuple):
        checks = Feed.of_batch(Batch.of(kernel, *validation))
    elif validation is not None:
        checks = Feed.of_source(kernel, validation)
    if y is None:
        if weights is not None or cluster is not None:
            raise ValueError("With an iterator, weights come with each batch, as (x, y, weights).")
        feed = Feed.of_source(kernel, x)
    else:
        batch = Batch.of(kernel, x, y, weights)
        if checks is None:
            labels = one_per_row(cluster, "cluster", len(y))
            labels = None if labels is None else number_labels(np.asarray(labels), "cluster")
            batch, held = training.hold_out(batch, labels, options.validation, options.seed)
            checks = held and Feed.of_batch(held)
        feed = Feed.of_batch(batch)
    delay = 0 if progress else SECONDS_BEFORE_PROGRESS
    bar = tqdm(total=options.epochs, desc="Training", delay=delay, disable=progress is False)

    def report(loss: float, check: float | None) -> None:
        bar.set_postfix({"loss": loss} | ({} if check is None else {"validation": check}), False)
        bar.update()

    with precision(dtype), bar:
        return Trained(
            model, *training.train(model, feed, checks, optimizer, np.dtype(dtype), report)
        )
