"""Between objects, and JSON with numbered arrays. Only what `schema` lists can be built."""

import ast
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsurv.frame.saving import schema
from jaxsurv.inference.status import Status
from jaxsurv.models.mtlr.model import MTLR
from jaxsurv.models.mtlr.networks import MLP, Wrapped

_FIELDS = {
    c: names.split() for c, names in (schema.RECORDS | schema.OBJECTS | schema.SYNTAX).items()
}
_TAGS = {cls: "ast." * issubclass(cls, ast.AST) + cls.__name__ for cls in _FIELDS}
_CLASSES = {tag: cls for cls, tag in _TAGS.items()}


class NeedsCode(ValueError):
    """The file is sound, but a part of the model is the user's own code."""


class Encoder:
    """`state` gives the attributes that are kept of a fit."""

    def __init__(self, state: Callable[[Any, list[str]], dict[str, Any]]) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._state, self._seen = state, dict[int, tuple[int, Any]]()

    def __call__(self, value: Any) -> Any:
        """A plain value, or a list of a tag and its contents."""
        if isinstance(value, Status):
            return ["status", int(value)]
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return ["scalar", self(np.array(value))]
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) in self._seen:
            return ["same", self._seen[id(value)][0]]
        if type(value) in _FIELDS or isinstance(value, np.ndarray | jax.Array):
            self._seen[id(value)] = (number := len(self._seen), value)
            return self._shared(value, number)
        return self._container(value)

    def _shared(self, value: Any, number: int) -> Any:
        if type(value) not in _FIELDS and value.dtype == object:
            return ["objects", number, [self(_label(each)) for each in value]]
        if type(value) not in _FIELDS:
            self.arrays[str(number)] = np.asarray(value)
            return ["array", number]
        names = _FIELDS[type(value)]
        own = (
            self._state(value, names)
            if type(value) in schema.FITS
            else {n: getattr(value, n) for n in names}
        )
        fields = {name: self(each) for name, each in own.items() if not _is_code(value, name)}
        fields |= {name: ["own", name, _shapes(own[name])] for name in own if name not in fields}
        return [_TAGS[type(value)], number, fields]

    def _container(self, value: Any) -> Any:
        if isinstance(value, type):
            built_in = schema.FAMILIES.get(value.__name__) is value
            return ["family", value.__name__] if built_in else ["own", "family", value.__name__]
        if isinstance(value, np.dtype):
            return ["dtype", value.name]
        if isinstance(value, slice):
            return ["slice"]
        if isinstance(value, pd.Index):
            levels = [value.get_level_values(k) for k in range(value.nlevels)]
            arrays = [own.to_numpy(object if own.dtype.kind == "O" else None) for own in levels]
            return ["index", self(arrays), self([_label(name) for name in value.names])]
        if isinstance(value, pd.DataFrame):
            return ["frame", self({n: c.to_numpy() for n, c in value.items()}), self(value.index)]
        if isinstance(value, Mapping):
            tag = "ordered" if isinstance(value, OrderedDict) else "dict"
            return [tag, [[self(key), self(each)] for key, each in value.items()]]
        if type(value) in (list, tuple):
            return [type(value).__name__, [self(each) for each in value]]
        raise TypeError(f"A {type(value).__name__} cannot be saved.")


def _label(value: Any) -> Any:
    return (
        value if value is None or isinstance(value, int | float | str | np.number) else str(value)
    )


def _is_code(owner: Any, name: str) -> bool:
    if isinstance(owner, MTLR) and name == "encoder":
        return not (owner.encoder is None or isinstance(owner.encoder, MLP))
    return isinstance(owner, MLP) and name == "activation" and callable(owner.activation)


def _shapes(code: Any) -> Any:
    return None if callable(code) else [list(np.shape(a)) for a in Wrapped.of(code)[1]]


class Decoder:
    """`own` has the user's code, by the argument of `load` that gave it."""

    def __init__(self, arrays: Mapping[str, np.ndarray], own: Mapping[str, Any]) -> None:
        self._arrays, self._own, self._seen = arrays, own, dict[int, Any]()

    def __call__(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case ["same", number]:
                return self._seen[number]
            case ["array", int(number)]:
                return self._seen.setdefault(number, self._arrays[str(number)])
            case ["objects", number, items]:
                return self._seen.setdefault(number, np.array([*map(self, items)], object))
            case ["scalar", array]:
                return self(array)[()]
            case ["status", code]:
                return Status(code)
            case ["dtype", "float32" | "float64" as name]:
                return np.dtype(name)
            case ["slice"]:
                return slice(None)
            case ["family", name]:
                return schema.FAMILIES[name]
            case ["own", argument, description]:
                return self._code(argument, description)
            case ["index", levels, names]:
                index = pd.MultiIndex.from_arrays(self(levels), names=self(names))
                return index if index.nlevels > 1 else index.get_level_values(0)
            case ["frame", columns, index]:
                return pd.DataFrame(self(columns), self(index))
            case ["dict" | "ordered" as tag, pairs]:
                return (dict if tag == "dict" else OrderedDict)(
                    (self(k), self(v)) for k, v in pairs
                )
            case ["list" | "tuple" as tag, items]:
                return (list if tag == "list" else tuple)(map(self, items))
            case [str(tag), int(number), dict(fields)] if set(fields) <= {*_FIELDS[_CLASSES[tag]]}:
                return self._seen.setdefault(number, self._object(_CLASSES[tag], fields))
        raise ValueError(f"it holds {node!r:.40}")

    def _object(self, cls: Any, fields: dict[str, Any]) -> Any:
        values = {name: self(each) for name, each in fields.items()}
        if cls not in schema.OBJECTS:
            return cls(**values)
        made = object.__new__(cls)
        vars(made).update(values)
        if hasattr(made, "_restore"):
            made._restore()
        return made

    def _code(self, argument: str, description: Any) -> Any:
        given = self._own[argument]
        if given is None:
            which = f" ({description})" * (argument == "family")
            raise NeedsCode(
                f"This model has its own {argument}{which}, and files hold no code. Pass it: "
                f"js.load(path, {argument}=...)."
            )
        found = getattr(given, "__name__", None) if argument == "family" else _shapes(given)
        if found != description:
            raise NeedsCode(f"The saved {argument} has {description}, but the given one {found}.")
        return given
