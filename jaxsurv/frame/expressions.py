"""The arithmetic inside formulas. It is interpreted from an allow-list and never run as code."""

import ast
import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.frame.table import Column, Labels, as_labels, as_numbers, is_missing, label
from jaxsurv.frame.text import check_gaps, spelling
from jaxsurv.messages import listing

MAX_DEPTH, _MAX_NODES = 50, 100_000
#: Functions of a subject's history. Each call is read as a column that is computed beforehand.
SMOOTHERS = ("blup", "blup_slope")

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<name>`[^`]+`|(?:[^\W\d]|\.+[^\W\d])[\w.]*)
      | (?P<string>"[^"]*"|'[^']*')
      | (?P<symbol>%in%|\*\*|[=!<>]=|[-+*/^:~()\[\],=<>&|!.])
    )""",
    re.VERBOSE,
)
_PYTHON = {"^": "**", "&": "and", "|": "or", "!": "not", "%in%": "in"}
_CONSTANTS = {"TRUE": "True", "FALSE": "False", "True": "True", "False": "False"}
_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: lambda a: 1 - np.sign(np.abs(a)),
    ast.And: lambda a, b: np.sign(np.abs(a * b)),
    ast.Or: lambda a, b: np.sign(np.abs(a) + np.abs(b)),
}
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def tokenize(source: str) -> list[Token]:
    """Split a formula, checking its characters and brackets."""
    tokens, position, depth = [], 0, 0
    while position < len(source.rstrip()):
        match = _TOKEN.match(source, position)
        if match is None or match.lastgroup is None:
            raise ValueError(
                f"The formula cannot be read at {source[position:][:30].strip()!r}. "
                "Put an unusual column name in backticks: `tumour size (cm)`."
            )
        kind, position = match.lastgroup, match.end()
        tokens.append(Token(kind, match[kind], *match.span(kind)))
        depth += (match[kind] in ("(", "[")) - (match[kind] in (")", "]"))
        if not 0 <= depth <= MAX_DEPTH:
            break
    if depth:
        raise ValueError(f"The formula's brackets are unbalanced or over {MAX_DEPTH} deep.")
    return tokens


@dataclass(frozen=True, eq=False)
class Expression:
    """A column, or a function of columns."""

    label: str
    tree: ast.expr

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(name, ast.Name(name, ast.Load()))

    @classmethod
    def parse(cls, source: str, tokens: Sequence[Token]) -> "Expression":
        text = source[tokens[0].start : tokens[-1].end]
        names: dict[str, str] = {}
        words: list[str] = []
        for token in tokens:
            if token.kind == "name" and token.text not in _CONSTANTS:
                names[f"_{len(words)}"] = token.text.strip("`").strip()
                words.append(f"_{len(words)}")
            elif token.kind == "string":
                words.append(repr(token.text[1:-1]))
            else:
                words.append((_PYTHON | _CONSTANTS).get(token.text, token.text))
        try:
            tree = ast.parse(" ".join(words), mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(f"The formula cannot be read at {text[:60]!r}.") from None
        for node in _walk(tree):
            if isinstance(node, ast.Name):
                node.id = names[node.id]
            elif isinstance(node, ast.keyword) and node.arg is not None:
                node.arg = names[node.arg]
            elif isinstance(node, ast.Attribute):
                raise ValueError(f"Methods are not allowed in a formula: {text!r}.")
        return cls(tree.id if isinstance(tree, ast.Name) else text, tree)

    def __post_init__(self) -> None:
        # A saved file can name a branch twice, so a small one could hold a tree of any size.
        if next(itertools.islice(_walk(self.tree), _MAX_NODES, None), None) is not None:
            raise ValueError(f"An expression has over {_MAX_NODES:,} parts; make it a column.")

    @property
    def function(self) -> str | None:
        """The name of the outermost function, if this is a call."""
        call = self.tree
        return (
            call.func.id if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) else None
        )

    @functools.cached_property
    def columns(self) -> list[str]:
        """The columns that it reads. A call of a smoother counts as one."""
        nodes = list(_walk(self.tree, skip=SMOOTHERS))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
        return names + [call.label for call in self.smoothers]

    @functools.cached_property
    def smoothers(self) -> list["Expression"]:
        """The calls of smoothers in it, each labelled by its column's name."""
        nodes = _walk(self.tree, skip=SMOOTHERS)
        calls = (Expression("", node) for node in nodes if isinstance(node, ast.Call))
        return [Expression(ast.unparse(c.tree), c.tree) for c in calls if c.function in SMOOTHERS]

    def positional(self) -> list["Expression"]:
        """A call's arguments, of which there are one or more, all without names."""
        assert isinstance(self.tree, ast.Call)
        if self.tree.keywords or not self.tree.args:
            raise ValueError(f"In {self.label}: {self.function}() takes one or more columns.")
        return [Expression(ast.unparse(tree), tree) for tree in self.tree.args]

    def arguments(self, *names: str) -> dict[str, "Expression"]:
        """A call's arguments by name. The first of `names` is required."""
        assert isinstance(self.tree, ast.Call)
        given = dict(zip(names, self.tree.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in self.tree.keywords}
        count = len(self.tree.args) + len(self.tree.keywords)
        if len(given) != count or not {names[0]} <= set(given) <= set(names):
            raise ValueError(f"In {self.label}: {self.function}() takes {', '.join(names)}.")
        return {name: Expression(ast.unparse(tree), tree) for name, tree in given.items()}

    def constant(self) -> Any:
        """A number, a string or a list of them."""
        return _constant(self.tree)

    def evaluate(self, columns: Mapping[str, Column]) -> Column:
        """Its value in each row; missing where an input is."""
        if not self.columns:
            raise ValueError(f"{self.label} uses no column of the table.")
        with np.errstate(all="ignore"):
            return _evaluate(self.tree, columns)


def _walk(tree: ast.AST, depth: int = 0, skip: Sequence[str] = ()) -> Iterator[ast.AST]:
    if depth > 4 * MAX_DEPTH:
        raise ValueError(f"An expression chains over {4 * MAX_DEPTH} operations; make it a column.")
    yield tree
    if not (isinstance(tree, ast.Call) and getattr(tree.func, "id", None) in skip):
        for child in ast.iter_child_nodes(tree):
            yield from _walk(child, depth + 1, skip)


def _constant(node: ast.expr) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return [_constant(item) for item in items]
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return -value
    raise ValueError(f"Expected a number, a quoted string or a list, got {ast.unparse(node)}.")


def _evaluate(node: ast.expr, columns: Mapping[str, Column]) -> Any:
    def number(child: ast.expr) -> np.ndarray:
        return as_numbers(_evaluate(child, columns), ast.unparse(child))

    match node:
        case ast.Name(name):
            return columns[name]
        case ast.Constant(int() | float() as value):
            return np.array(float(value))
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](number(argument))
        case ast.Call(ast.Name(name)) if name in SMOOTHERS:
            return columns[ast.unparse(node)]
        case ast.UnaryOp(op, operand):
            if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](number(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](number(left), number(right))
        case ast.BoolOp(op, [first, *others]):
            total = number(first)
            for other in others:
                total = _OPERATORS[type(op)](total, number(other))
            return total
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() as op], [right]):
            equal = _equals(left, right, columns)
            return 1 - equal if isinstance(op, ast.NotEq) else equal
        case ast.Compare(left, [op], [right]) if type(op) in _ORDERINGS:
            a, b = number(left), number(right)
            return np.where(np.isnan(a) | np.isnan(b), np.nan, _ORDERINGS[type(op)](a, b))
    raise ValueError(
        f"{ast.unparse(node)} is not allowed in a formula. It can use arithmetic, comparisons and "
        f"{', '.join(_FUNCTIONS)} of one argument, blup, blup_slope, and as whole terms C, ns, "
        "mo, tt, offset, strata and cluster. Compute anything else as a new column."
    )


def _equals(left: ast.expr, right: ast.expr, columns: Mapping[str, Column]) -> np.ndarray:
    if not Expression("", left).columns:
        left, right = right, left
    name, column = ast.unparse(left), _evaluate(left, columns)
    if Expression("", right).columns or isinstance(right, ast.BinOp):
        other = _evaluate(right, columns)
        if isinstance(column, Labels) and isinstance(other, Labels):
            check_gaps(column, name)
            check_gaps(other, ast.unparse(right))
            equal = column.text() == other.text()
        else:
            equal = as_numbers(column, name) == as_numbers(other, ast.unparse(right))
        return np.where(is_missing(column) | is_missing(other), np.nan, equal)
    wanted = np.atleast_1d(np.array(_constant(right), object)).tolist()
    if not any(isinstance(value, str) for value in wanted):
        numbers = as_numbers(column, name, 'To compare with text, quote it: == "dead".')
        return np.where(np.isnan(numbers), np.nan, np.isin(numbers, wanted))
    labels, wanted = as_labels(column), [label(value) for value in wanted]
    check_gaps(labels, name, wanted)
    folded = {spelling(value) for value in wanted}
    near = [level for level in labels.levels if spelling(level) in folded and level not in wanted]
    if near and not labels.declared:
        raise ValueError(
            f"`{name}` holds {listing(near)}, which differs from {listing(wanted)} only in case or "
            "punctuation. Spell them alike, or make the column categorical if they really differ."
        )
    return labels.lookup(float(level in wanted) for level in labels.levels)
