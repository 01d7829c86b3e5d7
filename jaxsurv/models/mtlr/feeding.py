"""The rows that a neural MTLR is trained on: checked, summarised, and moved a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsurv.inference.data import check_weights, one_per_row
from jaxsurv.messages import refuse_rows
from jaxsurv.models.design import Design
from jaxsurv.models.mtlr.epochs import Chunk
from jaxsurv.models.mtlr.likelihood import Ranges
from jaxsurv.models.mtlr.model import Kernel
from jaxsurv.numerics.precision import cast, to_host
from jaxsurv.outcome import Surv


class Batch(NamedTuple):
    """Rows in NumPy arrays."""

    x: Any
    y: Surv
    weights: np.ndarray

    @classmethod
    def of(cls, kernel: Kernel, x: Any, y: Any, weights: Any = None) -> "Batch":
        if not (isinstance(y, Surv) and len(y.shape) == 1):
            raise TypeError(f"Each `y` must be a js.Surv(time, event) of one axis, got {y!r:.60}.")
        x, y = to_host((kernel.design(x, len(y)), y))
        x = x.x if isinstance(x, Design) else x
        for leaf in jax.tree.leaves(x):
            if leaf.shape[:1] != y.shape:
                raise ValueError(
                    f"`x` needs a row for each of {len(y)} outcomes, got {leaf.shape}."
                )
            if leaf.dtype.kind == "f":
                bad = ~np.isfinite(leaf).reshape(len(y), -1).all(axis=1)
                refuse_rows(bad, "`x` is missing or infinite", "Fill in or drop those rows.")
        weights = np.ones(len(y)) if weights is None else one_per_row(weights, "weights", len(y))
        check_weights(weights := np.asarray(weights, float))
        return cls(x, y, weights)

    def take(self, rows: np.ndarray) -> "Batch":
        return jax.tree.map(lambda a: a[rows], self)


class Feed:
    """Batches that can be gone through many times. A single one stays on the device."""

    def __init__(self, batches: Callable[[], Iterable[Batch]], whole: bool) -> None:
        self.batches, self._whole, self._kept = batches, whole, list[tuple[Chunk, int]]()

    @classmethod
    def of_batch(cls, batch: Batch) -> "Feed":
        return cls(lambda: [batch], True)

    @classmethod
    def of_source(cls, kernel: Kernel, source: Any) -> "Feed":
        """From a function that returns an iterator, or from anything that can be iterated anew."""
        if isinstance(source, Iterator) or not (callable(source) or isinstance(source, Iterable)):
            raise TypeError(
                "Training goes through the data once in every epoch, so it needs `x` and `y`, or a "
                "function that returns a new iterator of (x, y), or a list of those."
            )

        def batches() -> Iterator[Batch]:
            for number, each in enumerate(source() if callable(source) else source, 1):
                if not (isinstance(each, tuple | list) and len(each) in (2, 3)):
                    raise TypeError("Each batch must be (x, y) or (x, y, weights).")
                try:
                    yield Batch.of(kernel, *each)
                except ValueError as error:
                    raise ValueError(f"In batch {number}: {error}") from None

        return cls(batches, False)

    def chunks(self, cuts: np.ndarray, dtype: Any) -> Iterator[tuple[Chunk, int]]:
        """Each batch on the device, and its number of rows."""
        if self._kept:
            yield from self._kept
            return
        for x, y, weights in self.batches():
            chunk = Chunk.of(cast(x, dtype), Ranges.of(cuts, y), weights.astype(dtype)), len(y)
            self._kept += [chunk] * self._whole
            yield chunk


class Survey(NamedTuple):
    """What one pass over the batches finds."""

    y: Surv
    weights: np.ndarray
    #: A few rows of the inputs.
    example: Any
    #: The features' means and standard deviations, if they are to be standardised.
    centre: Any
    scale: Any

    @classmethod
    def of(cls, feed: Feed, standardize: bool) -> "Survey":
        ys, weights, sums = [], [], 0.0
        example: Any = None
        for x, y, w in feed.batches():
            example = jax.tree.map(lambda a: np.array(a[:2]), x) if example is None else example
            ys.append(y)
            weights.append(w)
            if standardize:
                if getattr(x, "ndim", 0) != 2:
                    raise ValueError("Only a matrix of rows x features can be standardised.")
                gaps = x - example[0].astype(float)
                sums = sums + np.array([w @ gaps, w @ gaps**2])
        if not ys:
            raise ValueError("There are no batches to train on.")
        y, w = _joined(ys), np.concatenate(weights)
        if not (w @ y.event) > 0:
            raise ValueError("There are no events to train on. Check the event indicator.")
        if not standardize:
            return cls(y, w, example, None, None)
        mean, squares = sums / w.sum()
        spread = np.sqrt(np.maximum(squares - mean**2, 0))
        return cls(y, w, example, example[0] + mean, np.where(spread > 0, spread, 1))


def _joined(ys: list[Surv]) -> Surv:
    entries = [np.zeros(len(y)) if y.entry is None else y.entry for y in ys]
    entry = np.concatenate(entries) if any(y.entry is not None for y in ys) else None
    lower, upper = (np.concatenate([getattr(y, name) for y in ys]) for name in ("lower", "upper"))
    return Surv.tree_unflatten(any(y.has_intervals for y in ys), (entry, lower, upper))
