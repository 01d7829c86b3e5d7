"""Linear predictors: covariates, offsets, monotonic effects and ancillary parameters."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurv.messages import refuse_rows
from jaxsurv.numerics.precision import as_array, is_traced, matmul
from jaxsurv.numerics.segments import library

Params = Mapping[str, Any]

#: Up to this many covariate patterns are worth treating one by one.
FEW_PATTERNS = 16


@jax.tree_util.register_pytree_node_class
class Design:
    """The covariates of a regression, for when a plain matrix is not enough.

    Args:
        x: Rows x covariates, without an intercept column.
        offset: Added to the linear predictor.
        monotonic: `{column: D}` for columns that hold the levels 0 to D. Such a column adds
            b * D * (the sum of the first x weights of a simplex).
        ancillary: A matrix or `Design` for other parameters, such as `{"shape": z}`.
        intercept: Whether there is one. A sequence names the columns of a fully coded factor,
            which sum to one and take its place.
        rows: With few distinct covariate patterns, put those in `x` and each row's pattern
            here. Work that depends only on the pattern is then done once for each.
        strata: A 32-bit integer for each row. In a Cox model, each has its own baseline hazard.

    Example:
        >>> js.Design(x, monotonic={2: 3}, ancillary={"shape": treated[:, None]})
    """

    x: Any
    offset: Any
    rows: Any
    strata: Any
    ancillary: dict[str, "Design"]
    monotonic: tuple[tuple[int, int], ...]
    intercept: bool | tuple[int, ...]

    def __init__(
        self,
        x: Any,
        *,
        offset: Any = None,
        monotonic: Mapping[int, int] | None = None,
        ancillary: Mapping[str, Any] | None = None,
        intercept: bool | Sequence[int] = True,
        rows: Any = None,
        strata: Any = None,
    ) -> None:
        self.x = as_array(x)
        if self.x.ndim < 2 or self.x.dtype.kind not in "biuf":
            raise ValueError(
                f"`x` must be a numeric matrix of rows x covariates, got {self.x.dtype} of shape "
                f"{self.x.shape}. Use x[:, None] for one covariate, or `js.fit` for a table."
            )
        self.offset, self.rows, self.strata = (
            None if a is None else as_array(a) for a in (offset, rows, strata)
        )
        self.ancillary = {name: Design.of(z) for name, z in (ancillary or {}).items()}
        self.monotonic = tuple(sorted((int(j), int(d)) for j, d in (monotonic or {}).items()))
        self.intercept = intercept if isinstance(intercept, bool) else tuple(map(int, intercept))
        self._check()

    def _check(self) -> None:
        named = [*dict(self.monotonic), *self.stand_ins]
        if not all(0 <= j < self.width for j in named) or any(d < 1 for _, d in self.monotonic):
            raise ValueError(
                f"`monotonic` and `intercept` take columns from 0 to {self.width - 1}, and a "
                f"monotonic column has at least one step; got {self.monotonic}, {self.intercept}."
            )
        if self.offset is not None and self.offset.shape[-1:] != self.x.shape[-2:-1]:
            raise ValueError(
                f"`offset` needs one value for each row of `x`, got shape {self.offset.shape}."
            )
        if self.strata is not None and (
            self.strata.dtype.kind not in "biu" or self.strata.shape[-1:] != self._rows_shape
        ):
            raise ValueError(
                f"`strata` needs an integer for each row, got {self.strata.dtype} of shape "
                f"{self.strata.shape}. Number the labels with np.unique(return_inverse=True)."
            )
        if is_traced(self.x, self.rows):
            return
        for column, steps in self.monotonic:
            levels = np.asarray(self.x)[..., column]
            problem = f"Monotonic column {column} is not a whole number from 0 to {steps}"
            refuse_rows(~np.isin(levels, range(steps + 1)), problem, "Recode its levels.", levels)
        if self.stand_ins:
            total = np.asarray(self.x)[..., self.stand_ins].sum(-1)
            problem = f"The `intercept` columns {self.stand_ins} do not sum to one"
            refuse_rows(total != 1, problem, "Name every level's column.", total)
        if self.strata is not None and not is_traced(self.strata):
            labels = np.asarray(self.strata)
            remedy = "Number the labels with np.unique(return_inverse=True)."
            refuse_rows(labels != labels.astype("i4"), "`strata` is too large", remedy, labels)
        if self.rows is not None:
            unknown = ~np.isin(self.rows, range(self.x.shape[-2]))
            refuse_rows(unknown, "`rows` is not a row of `x`", "Count from 0.", self.rows)

    @property
    def _rows_shape(self) -> tuple[int, ...]:
        return self.x.shape[-2:-1] if self.rows is None else self.rows.shape[-1:]

    @classmethod
    def of(cls, x: Any) -> "Design":
        """`x` itself if it is a design, or else the design of a plain matrix."""
        return x if isinstance(x, Design) else cls(x)

    @classmethod
    def single(cls, x: Any, rows: int | None, model: str) -> "Design":
        """The design of a model with one predictor, checked against the number of outcomes."""
        design = cls.of(x)
        if design.ancillary:
            raise ValueError(f"{model} has no ancillary parameter {sorted(design.ancillary)}.")
        if design.x.ndim != 2 or rows not in (None, len(design)):
            raise ValueError(
                f"The covariates need one row for each of {rows} outcomes, got {design.x.shape}."
            )
        return design

    def replace(self, **changes: Any) -> "Design":
        """A copy with some attributes changed, unchecked."""
        copy = object.__new__(Design)
        vars(copy).update(vars(self), **changes)
        return copy

    def __len__(self) -> int:
        return len(self.x if self.rows is None else self.rows)

    def __repr__(self) -> str:
        return f"Design({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def take(self, take: Any) -> "Design":
        """The rows that `take(array)` picks. A single pattern stands for all rows, and stays."""
        if self.rows is not None:
            own = {"rows": take(self.rows)}
        elif self.constant and len(self.x) == 1 and self.strata is None:
            own = {}
        else:
            own = {"x": take(self.x), "offset": None if self.offset is None else take(self.offset)}
        if self.strata is not None:
            own["strata"] = take(self.strata)
        return self.replace(**own, ancillary={k: z.take(take) for k, z in self.ancillary.items()})

    def without_patterns(self) -> "Design":
        """A design whose `spread` does nothing, for predictors that have been spread already."""
        parts = {name: part.without_patterns() for name, part in self.ancillary.items()}
        return self.replace(rows=None, ancillary=parts)

    @property
    def parts(self) -> dict[str, "Design"]:
        """This design and each ancillary one, by the prefix of their parameters' names."""
        return {"": self} | {f"{name}:": self.ancillary[name] for name in sorted(self.ancillary)}

    @property
    def size(self) -> int:
        """The number of linear coefficients of all parts."""
        return sum(len(part.sources) for part in self.parts.values())

    @property
    def width(self) -> int:
        """The number of covariates."""
        return self.x.shape[-1]

    @property
    def constant(self) -> bool:
        """Whether the predictor is the same in every row."""
        return self.width == 0 and self.offset is None

    @property
    def stand_ins(self) -> tuple[int, ...]:
        """The columns that take the place of an intercept."""
        return () if isinstance(self.intercept, bool) else self.intercept

    @property
    def sources(self) -> np.ndarray:
        """For each linear coefficient, the covariate that it belongs to; -1 for the intercept."""
        steps = dict(self.monotonic)
        repeats = [int(self.intercept is True), *(steps.get(j, 1) for j in range(self.width))]
        return np.repeat(np.arange(-1, self.width), repeats)

    @property
    def anchors(self) -> np.ndarray:
        """Which linear coefficients belong to columns that sum to one."""
        return np.isin(self.sources, [-1, *self.stand_ins])

    @property
    def steps(self) -> np.ndarray:
        """Which linear coefficients are steps of a monotonic effect."""
        return np.isin(self.sources, list(dict(self.monotonic)))

    def matrix(self, dtype: Any) -> Float[Array, "columns patterns"]:
        """The transposed covariates, with an indicator for each monotonic step and no intercept."""
        xp = library(self.x)
        x = xp.asarray(self.x, dtype)
        if self.monotonic:
            sources, steps = (a[self.sources >= 0] for a in (self.sources, self.steps))
            level = np.arange(len(sources)) - np.searchsorted(sources, sources) + 1
            x, top = x[:, sources], np.bincount(sources)[sources]
            valid = (x >= 0) & (x <= top.astype(dtype)[None]) & (x == x.round())
            reached = xp.where(valid, (x >= level.astype(dtype)[None]).astype(dtype), jnp.nan)
            x = xp.where(steps[None], reached, x)
        return x.T

    def shapes(self, prefix: str) -> "OrderedDict[str, tuple[int, ...]]":
        """The name and shape of each parameter."""
        shapes: OrderedDict[str, tuple[int, ...]] = OrderedDict()
        if self.intercept is True:
            shapes[f"{prefix}intercept"] = ()
        if self.width or not prefix:
            shapes[f"{prefix}coef"] = (self.width,)
        shapes.update((f"{prefix}simplex[{j}]", (steps,)) for j, steps in self.monotonic)
        return shapes

    def expand(self, params: Params, prefix: str, dtype: Any) -> Float[Array, " columns"]:
        """The linear coefficients: the intercept, if any, and one for each row of `matrix`."""
        shapes = self.shapes(prefix)
        needed = {name: shape for name, shape in shapes.items() if shape != (0,)}
        if {name: np.shape(params[name]) for name in needed if name in params} != needed:
            given = {name: np.shape(value) for name, value in params.items()}
            raise ValueError(f"`params` must include the shapes {needed}, got {given}.")
        values = {name: jnp.asarray(params.get(name, ()), dtype) for name in shapes}
        coef, parts, done = values.get(f"{prefix}coef", jnp.zeros(0, dtype)), [], 0
        if self.intercept is True:
            parts.append(values[f"{prefix}intercept"][None])
        for j, steps in self.monotonic:
            parts += [coef[done:j], coef[j] * steps * values[f"{prefix}simplex[{j}]"]]
            done = j + 1
        return jnp.concatenate([*parts, coef[done:]])

    def collapse(self, linear: Array, prefix: str) -> "OrderedDict[str, Array]":
        """The parameters that `expand` to these coefficients."""
        sources = self.sources
        average = (np.arange(self.width)[:, None] == sources) * 1.0
        average /= average.sum(axis=1, keepdims=True)
        values = {
            f"{prefix}intercept": linear[:1].sum(),
            f"{prefix}coef": (
                matmul(average.astype(linear.dtype), linear)
                if self.monotonic
                else linear[int(self.intercept is True) :]
            ),
        }
        for j, steps in self.monotonic:
            rises = linear[np.argmax(sources == j) :][:steps]
            total = rises.sum()
            # Weights at a bound are exactly 0 and 1, whatever the rounding.
            shares = jnp.where(rises == total, 1, rises / jnp.where(total == 0, 1, total))
            shares = jnp.where(rises == 0, 0, shares)
            values[f"{prefix}simplex[{j}]"] = jnp.where(total == 0, 1 / steps, shares)
        return OrderedDict((name, values[name]) for name in self.shapes(prefix))

    def predictor(
        self, matrix: Array, linear: Array, stored: bool = False
    ) -> Float[Array, " patterns"]:
        """The linear predictor with its offset, from a `matrix` that is fresh or was `stored`."""
        first = len(linear) - len(matrix)
        # Each order reads memory as it lies: a fresh matrix is still a view of the rows of `x`.
        slopes = matmul(linear[first:], matrix) if stored else matmul(matrix.T, linear[first:])
        product = slopes + (linear[0] if first else 0)
        return product if self.offset is None else product + jnp.asarray(self.offset, linear.dtype)

    def predictors(self, params: Params, dtype: Any) -> list[Array]:
        """The main predictor and then each ancillary one, with a value for each pattern."""
        known = {name for prefix, part in self.parts.items() for name in part.shapes(prefix)}
        if unused := set(params) - known - {"cuts", "knots"}:
            raise ValueError(f"These covariates have no use for the parameters {sorted(unused)}.")
        return [
            part.predictor(part.matrix(dtype), part.expand(params, prefix, dtype))
            for prefix, part in self.parts.items()
        ]

    def spread(self, values: Any) -> Any:
        """Give each row its pattern's value, along the last axis."""
        if self.rows is None:
            return values
        if len(self.x) > FEW_PATTERNS:
            return jnp.take(values, self.rows, axis=-1, mode="clip")
        # XLA would fuse a pattern's work into a gather, and so repeat it for every row.
        member = jnp.arange(len(self.x), dtype=self.rows.dtype)[:, None] == self.rows[None]
        return matmul(values, member.astype(values.dtype))

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        children = self.x, self.offset, self.rows, self.strata, self.ancillary
        return children, (self.monotonic, self.intercept)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], children: Iterable[Any]) -> "Design":
        self = object.__new__(cls)
        self.x, self.offset, self.rows, self.strata, self.ancillary = children
        self.monotonic, self.intercept = static
        return self
