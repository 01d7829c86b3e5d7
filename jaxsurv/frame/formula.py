"""Formulas in R's notation. formulaic expands the operators, and sees only placeholders."""

import ast
import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from jaxsurv.frame.expressions import Expression, Token, tokenize

MAX_LENGTH, MAX_TERMS = 50_000, 20_000
_SPECIALS = ("offset", "cluster", "strata")
_RECODINGS = ("C", "factor", "mo", "ns", "tt")

Term = tuple[Expression, ...]


class Terms(NamedTuple):
    """The right-hand side of a formula. Equal variables are the same object."""

    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    clusters: tuple[Expression, ...]
    strata: tuple[Expression, ...]

    @property
    def variables(self) -> list[Expression]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction needs."""
        return [name for each in self._expressions for name in each.columns]

    @property
    def smoothers(self) -> list[Expression]:
        return [call for each in self._expressions for call in each.smoothers]

    @property
    def _expressions(self) -> tuple[Expression, ...]:
        return *self.variables, *self.offsets, *self.strata


@functools.lru_cache(maxsize=256)
def split(formula: str) -> tuple[Expression | None, str]:
    """The left-hand side, if there is one, and the text of the right."""
    if not isinstance(formula, str):
        raise TypeError(f'A formula is text, like "Surv(time, status) ~ age"; got {formula!r:.60}.')
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"A formula can have {MAX_LENGTH} characters; use `.` for all columns.")
    tokens = tokenize(formula)
    tilde = next((i for i, token in enumerate(tokens) if token.text == "~"), None)
    if tilde is None:
        return None, formula
    left = Expression.parse(formula, tokens[:tilde]) if tilde else None
    return left, formula[tokens[tilde].end :]


@functools.lru_cache(maxsize=256)
def parse_terms(source: str, others: tuple[str, ...]) -> Terms:
    """Expand a right-hand side. `others` are the columns that a `.` may stand for."""
    variables: dict[str, tuple[str, Expression]] = {}

    def placeholder(variable: Expression) -> str:
        return variables.setdefault(ast.dump(variable.tree), (f"v{len(variables)}", variable))[0]

    pieces = _pieces(source)
    claimed = {
        name
        for piece in pieces
        if isinstance(piece, Expression) and piece.function in (*_SPECIALS, *_RECODINGS)
        for name in piece.columns
    }
    for piece in pieces:
        for call in piece.smoothers if isinstance(piece, Expression) else ():
            claimed.update(call.arguments("x", "fixed", "random")["x"].columns)
    words = []
    for piece in pieces:
        if piece == ".":
            rest = [placeholder(Expression.column(name)) for name in others if name not in claimed]
            if not rest:
                raise ValueError("The table has no other columns for `.` to stand for.")
            words.append(f"({' + '.join(rest)})")
        elif isinstance(piece, Expression) and piece.function == "tt":
            constant = piece.arguments("x", "df", "knots")["x"]
            words.append(f"({placeholder(constant)} + {placeholder(piece)})")
        else:
            words.append(placeholder(piece) if isinstance(piece, Expression) else piece)
    named = dict(variables.values())
    expanded = _expand(" ".join(words), source, named)
    order = {name: position for position, name in enumerate(named)}
    terms = [
        tuple(named[name] for name in sorted(term, key=order.__getitem__))
        for term in expanded
        if term
    ]
    for term in terms:
        if len(term) > 1 and any(
            variable.function in (*_SPECIALS, "mo", "tt") for variable in term
        ):
            raise ValueError(
                "mo(), tt(), offset(), strata() and cluster() cannot be part of an interaction, "
                f"as they are in {':'.join(variable.label for variable in term)}. "
                "For an effect that differs between strata, write x:C(site) + strata(site)."
            )
    offsets, clusters = (
        tuple(term[0].arguments("x")["x"] for term in terms if term[0].function == special)
        for special in ("offset", "cluster")
    )
    strata = tuple(
        v for term in terms if term[0].function == "strata" for v in term[0].positional()
    )
    plain = tuple(term for term in terms if term[0].function not in _SPECIALS)
    return Terms([] in expanded, plain, offsets, clusters, strata)


def _pieces(source: str) -> list[Expression | str]:
    """The variables, and the operators between them."""
    pieces: list[Expression | str] = []
    tokens, start = tokenize(source), 0
    while start < len(tokens):
        token, end = tokens[start], start + 1
        if token.kind == "name":
            end = _end_of_call(tokens, end)
            piece: Expression | str = Expression.parse(source, tokens[start:end])
        elif token.kind == "number" or token.text in ("%in%", "**", *"+-*/^:()."):
            piece = "**" if token.text == "^" else token.text
            if piece == "**" and pieces and isinstance(base := pieces[-1], Expression):
                raise ValueError(
                    f"Between terms, ^ expands interactions. For a power, write I({base.label}^2)."
                )
        else:
            raise ValueError(
                f"{token.text!r} cannot stand between the terms of {source.strip()!r}. Wrap a "
                "comparison in I(), and put an unusual column name in backticks."
            )
        pieces.append(piece)
        start = end
    if not pieces:
        raise ValueError("The formula has no terms. Write `~ 1` for a model without covariates.")
    return pieces


def _end_of_call(tokens: Sequence[Token], position: int) -> int:
    depth = 0
    while position < len(tokens) and (depth or tokens[position].text == "("):
        depth += (tokens[position].text == "(") - (tokens[position].text == ")")
        position += 1
        if not depth:
            break
    return position


def _expand(text: str, source: str, names: Collection[str]) -> list[list[str]]:
    """The placeholders in each term; the intercept has none."""
    problem = ValueError(
        f"The terms {source.strip()[:80]!r} cannot be read. Join them with +, put arithmetic "
        "inside I(), and put an unusual column name in backticks."
    )
    try:
        if _size(DefaultFormulaParser().get_ast(text)) > MAX_TERMS:
            raise ValueError(
                f"The formula expands to over {MAX_TERMS} terms. Use fewer interactions."
            )
        terms = [[factor.expr for factor in term.factors] for term in Formula(text)]
    except FormulaicError:
        raise problem from None
    if not all(term == ["1"] or all(name in names for name in term) for term in terms):
        raise problem
    return [[] if term == ["1"] else term for term in terms]


def _size(tree: Any) -> float:
    """An upper bound on the number of terms that expanding a syntax tree goes through."""
    nodes = [tree]
    sizes: dict[int, float] = {}
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    for node in reversed(nodes):
        parts = [sizes[id(child)] for child in getattr(node, "args", ())]
        size = sum(parts) or 1.0
        if len(parts) == 2 and node.operator.symbol == "**":
            power = str(node.args[1])
            size = max(parts[0], 2.0) ** (min(int(power), 20) if power.isdigit() else 20)
        elif len(parts) == 2 and node.operator.symbol in "*:":
            size = parts[0] * parts[1] + (size if node.operator.symbol == "*" else 0)
        sizes[id(node)] = min(size, MAX_TERMS + 1)
    return sizes[id(tree)]
