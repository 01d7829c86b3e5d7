"""A model's formulas, parsed and checked against it before any data are read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.formula import Terms, parse_terms, split
from jaxsurv.frame.history import History
from jaxsurv.frame.response import Response
from jaxsurv.models.cox import Cox
from jaxsurv.models.logistic import Logistic
from jaxsurv.models.mtlr.model import MTLR
from jaxsurv.models.parametric import Parametric
from jaxsurv.models.partly_conditional import PartlyConditional
from jaxsurv.nonparametric.kaplan_meier import KaplanMeier


class Request(NamedTuple):
    """`model`, `history` and `groups` are as in a `Specification`."""

    model: Any
    history: History | None
    formulas: dict[str, str]
    response: Response
    terms: dict[str, Terms]
    cluster: Expression | None
    groups: int

    @classmethod
    def parse(
        cls, formula: str, model: Any, ancillary: Any, names: Sequence[str], weights: Any
    ) -> "Request":
        """`names` are those of the table's columns."""
        (history, model), (left, right) = _unwrap(model), split(formula)
        response = Response.parse(left)
        taken = {*response.columns, history and history.id, isinstance(weights, str) and weights}
        others = tuple(name for name in names if name not in taken)
        sides = {"": right} | _ancillary_sides(model, ancillary)
        parsed = {name: parse_terms(side, others) for name, side in sides.items()}
        terms = {name: _for_model(each, model, bool(name)) for name, each in parsed.items()}
        groups = len(parsed[""].variables) if isinstance(model, KaplanMeier) else 0
        formulas = {"": formula, **ancillary}
        self = cls(model, history, formulas, response, terms, _cluster_term(terms), groups)
        if self.smoothers and history is None:
            call = self.smoothers[0].label
            raise ValueError(f"{call} needs visits: use a js.PartlyConditional model.")
        return self

    @property
    def smoothers(self) -> list[Expression]:
        return [call for each in self.terms.values() for call in each.smoothers]

    @property
    def covariates(self) -> list[str]:
        """The table's columns that a row needs, besides its outcome."""
        names = [name for each in self.terms.values() for name in each.columns]
        names += [] if self.cluster is None else self.cluster.columns
        names += [] if self.history is None else [self.history.id, self.history.time]
        computed = {call.label for call in self.smoothers}
        return [name for name in names if name not in computed]

    @property
    def columns(self) -> list[str]:
        return [*self.response.columns, *self.covariates]


def _unwrap(model: Any) -> tuple[History | None, Any]:
    history = None
    if isinstance(model, PartlyConditional):
        if not (isinstance(model.id, str) and isinstance(model.time, str)):
            raise TypeError(
                "Name the columns of the subject and of the visit time: js.PartlyConditional(..., "
                'id="id", time="day").'
            )
        history, model = History(model.id.strip(), model.time.strip()), model.model
    if not isinstance(model, Parametric | Cox | Logistic | KaplanMeier | MTLR):
        raise TypeError(
            f"`model` must be a model such as js.Cox() or js.Parametric(js.Weibull), got {model!r}."
        )
    return history, model


def _for_model(terms: Terms, model: Any, ancillary: bool) -> Terms:
    """The terms as this model reads them, if it can."""
    functions = {variable.function for variable in terms.variables}
    if isinstance(model, KaplanMeier):
        if terms.offsets or functions & {"ns", "mo", "tt"}:
            raise ValueError("Kaplan-Meier curves are for groups. For effects, use js.Cox().")
        return terms._replace(terms=(), strata=(*terms.variables, *terms.strata))
    if (terms.strata or "tt" in functions) and not isinstance(model, Cox):
        raise ValueError(
            f"Only js.Cox takes strata() and tt(), not {model}. Use a factor, in the formula or in "
            "`ancillary`."
        )
    if isinstance(model, MTLR) and (terms.offsets or "mo" in functions):
        raise ValueError("MTLR takes no offset() or mo(). Use the column as a plain term.")
    return terms if takes_intercept(model) or ancillary else terms._replace(intercept=True)


def takes_intercept(model: Any) -> bool:
    """Whether the main predictor has an intercept, or else the baseline takes its place."""
    return getattr(model, "has_intercept", isinstance(model, Logistic))


def _ancillary_sides(model: Any, ancillary: Mapping[str, str]) -> dict[str, str]:
    family = getattr(model, "family", type(model))
    known = getattr(model, "ancillary", ())
    if not isinstance(ancillary, Mapping) or set(ancillary) - set(known):
        raise ValueError(
            f"`ancillary` maps parameters to terms, and {family.__name__} has "
            f"{list(known) or 'none'}; got {ancillary!r}."
        )
    sides = dict.fromkeys(known, "1")
    for name, formula in ancillary.items():
        left, sides[name] = split(formula)
        if left is not None and left.label != name:
            raise ValueError(f'Give only the terms for {name}, as in "0 + rx"; got {formula!r}.')
    return sides


def _cluster_term(terms: Mapping[str, Terms]) -> Expression | None:
    clusters = [cluster for each in terms.values() for cluster in each.clusters]
    if len(clusters) > 1:
        raise ValueError("A model can have one cluster() term. Use the coarsest grouping.")
    return clusters[0] if clusters else None
