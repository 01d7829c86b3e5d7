"""One compiled program that runs any replicates of the scenarios that share a shape."""

import hashlib
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurv.numerics.batching import Batched, lanes, on_cpu, widest_batch
from jaxsurv.numerics.compiling import FAST_COMPILE
from jaxsurv.numerics.precision import is_key
from jaxsurv.numerics.shortcuts import unless
from jaxsurv.simulation.finding import Finding, finding, is_fit

#: What one core or device returns at a time is at most this many replicates, and bytes.
_CPU_REPLICATES, _BYTES = 4096, 2**25


class Scenario(dict[str, Any]):
    """One scenario's settings, as `scenario["n"]` or `scenario.n`."""

    def __missing__(self, name: str) -> Any:
        raise KeyError(f"The scenarios have {list(self)}, but no {name!r}.")

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The scenarios have {list(self)}, but no {name!r}.")
        return self[name]


def replicate_key(root: Any, number: Any) -> Array:
    """The key of one replicate, from its scenario's two 32-bit words."""
    return jax.random.fold_in(jax.random.wrap_key_data(root, impl="threefry2x32"), number)


def _condensed(output: Any) -> dict[str, Any]:
    """What a function returned, as findings and arrays by name."""
    found: dict[str, Any] = {}
    for path, value in jax.tree.leaves_with_path(output, is_leaf=is_fit):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        if is_fit(value):
            found[name or "fit"] = value if isinstance(value, Finding) else finding(value)
        elif isinstance(value, str) or is_key(value := jnp.asarray(value)):
            raise TypeError(f"A study keeps fits, findings and numbers, but {name!r} is {value!r}.")
        else:
            found[name or "value"] = value
    if not found:
        raise ValueError("The function returned nothing. Return a fit, or a dict of them by name.")
    return found


class Program:
    """A study's function, traced for one shape. Use it inside the study's `precision`.

    Args:
        fixed: The settings that are built into the program.
        example: The other settings of any of its scenarios.
        replicates: The most that will be asked for at a time.
    """

    def __init__(
        self,
        function: Callable[[Array, Scenario], Any],
        fixed: Mapping[str, Any],
        example: Mapping[str, Any],
        replicates: int,
    ) -> None:
        #: The outputs in the order that the function gave them, which JAX does not keep.
        self.names: list[str] = []

        # A new function each time, so that no trace outlives a change in a global variable.
        def replicate(key: Array, values: dict[str, Any]) -> dict[str, Any]:
            output = function(key, Scenario(**fixed, **values))
            found, given = _condensed(output), list(output) if isinstance(output, dict) else []
            order = {str(name): place for place, name in enumerate(given)}
            self.names = sorted(found, key=lambda n: order.get(n, order.get(n.split(".")[0], 0)))
            return found

        one, key = jax.jit(replicate), jax.eval_shape(replicate_key, np.zeros(2, "uint32"), 0)
        self._traced = _trace(one, key, dict(example))
        self.outputs = self._traced.out_info
        self.bytes = sum(a.size * a.dtype.itemsize for a in jax.tree.leaves(self.outputs))

        def item(number: Array, root: Array, values: dict[str, Any]) -> Any:
            return unless(
                number >= 0,
                lambda: one(replicate_key(root, number), values),
                lambda: jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), self.outputs),
            )

        self._lanes = lanes()
        width = _CPU_REPLICATES if on_cpu() else widest_batch(one, key, dict(example))
        most = max(1, min(width, 8 ** (not on_cpu()) * _BYTES // max(self.bytes, 1)))
        rounds = math.ceil(replicates / (most * self._lanes))
        #: How many replicates one call takes. A CPU spends no time on those that it is not given.
        self.capacity = self._lanes * math.ceil(replicates / (rounds * self._lanes))
        self._batched = Batched(item, (0, None, None), options=FAST_COMPILE)

    def run(self, numbers: np.ndarray, root: np.ndarray, values: dict[str, Any]) -> dict[str, Any]:
        """The outputs of some replicates, which are dealt out evenly to the cores or devices."""
        places = np.arange(self.capacity).reshape(self._lanes, -1).T.ravel()[: len(numbers)]
        slots = np.full(self.capacity, -1, np.int32)
        slots[places] = numbers
        return jax.tree.map(lambda a: a[places], self._batched.on_host(slots, root, values))

    @property
    def digest(self) -> str:
        """Of the operations and constants in the function, its helpers and its global variables.

        It leaves their order out, since NumPyro's differs between processes.
        """
        text = re.sub(r"[%@][\w.#]+", "", self._traced.lower().as_text())
        lines = {_unordered(line) for line in text.splitlines()}
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()


def _unordered(line: str) -> str:
    if "constant" in line:
        return line.strip()
    return " ".join(sorted(filter(None, re.split(r"[\s,()]+", line))))


def _trace(function: Any, key: Any, values: dict[str, Any]) -> Any:
    """Trace, and refuse a function whose randomness would be the same in every replicate."""
    before = repr(np.random.get_state()[2:]), np.random.get_state()[1].tobytes()  # type: ignore[index]
    try:
        traced = function.trace(key, values)
    except TypeError as error:
        if values:
            error.add_note(
                f"The study traces {list(values)}, so that their values share compiled code. Name "
                "any that sets a shape, a model's option or a Python `if` in static=[...]."
            )
        raise
    jaxpr = traced.jaxpr.jaxpr
    keyed = any(jaxpr.invars[0] is v for equation in jaxpr.eqns for v in equation.invars)
    after = repr(np.random.get_state()[2:]), np.random.get_state()[1].tobytes()  # type: ignore[index]
    if not keyed or before != after:
        raise ValueError(
            f"The function {'draws from np.random' if keyed else 'does not use its key'}. It is "
            "run once, to be compiled, so every replicate would have the same draws. Take them "
            "from jax.random and js.simulate, with the key."
        )
    return traced
