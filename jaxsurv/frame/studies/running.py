"""Running a study, a chunk of replicates at a time."""

import time
from collections.abc import Callable, Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from jaxsurv.frame.studies.checkpoints import Checkpoint
from jaxsurv.frame.studies.results import Study, allocate
from jaxsurv.frame.studies.scenarios import Setting, settings
from jaxsurv.messages import warn
from jaxsurv.numerics import devices
from jaxsurv.numerics.batching import lanes, on_cpu
from jaxsurv.numerics.precision import chosen_type, precision
from jaxsurv.simulation.finding import Finding
from jaxsurv.simulation.replicates import Program

MAX_REPLICATES = 10**9
#: A CPU's chunks grow until they take this long, so that progress shows and can be interrupted.
_CHUNK_SECONDS = 0.5
#: A kill loses at most this share of the time so far, and this many seconds, besides one chunk.
_UNSAVED_SHARE, _UNSAVED_SECONDS = 0.02, 60
_RERUN = 8


def study(
    function: Callable[[Any, Any], Any],
    scenarios: Any = None,
    replicates: Any = 1000,
    seed: int = 0,
    *,
    checkpoint: str | Path | None = None,
    static: Iterable[str] = (),
    paired: bool = False,
    dtype: Any = None,
    chunk_size: int | None = None,
    progress: bool = True,
) -> Study:
    """Run `function(key, scenario)` for every replicate of every scenario, on all devices.

    A replicate's result depends only on the seed, its scenario's values and its number. After
    `jax.distributed.initialize`, every process makes this same call, and they share the work.

    Args:
        function: Pure and traceable. It returns fits, posteriors, `js.finding`s or arrays: one, or
            a dict of them by the name of the method.
        scenarios: A dict of lists, for all their combinations; or a table or a list of dicts. Each
            value of a whole number, text or model is compiled apart. Floats, arrays and
            distributions are traced, and so share compiled code.
        replicates: How many for each scenario; or a list of their numbers, which count from 0.
        seed: A whole number.
        checkpoint: A folder in which results are kept as they come. The same call resumes from it.
        static: Names of floats that the function needs as Python numbers.
        paired: Whether all scenarios get the same keys, as when they differ only in the analysis.
        dtype: Float64 by default, or float32. The two draw different numbers.
        chunk_size: The most replicates that run at a time, to save memory on an accelerator.
        progress: Whether to show a bar.
    """
    if not callable(function):
        raise TypeError(f"`function` takes a key and a scenario, but is {function!r:.60}.")
    for name, value in {
        "seed": seed,
        "chunk_size": 1 if chunk_size is None else chunk_size,
    }.items():
        if not isinstance(value, Integral) or int(value) < (name != "seed"):
            raise ValueError(f"`{name}` must be a positive whole number, got {value!r}.")
    numbers, dtype, begun = _numbers(replicates), chosen_type(dtype), time.perf_counter()
    grid = settings(scenarios, static, dtype)
    with precision(dtype), devices.across_hosts():
        shared: dict[Any, Program] = {}
        for each in grid:
            if (shape := each.shape) not in shared:
                most = min(len(numbers), chunk_size or len(numbers))
                shared[shape] = Program(function, each.fixed, each.values, most)
        programs = [shared[each.shape] for each in grid]
        shapes = [{name: each.outputs[name] for name in each.names} for each in programs]
        labels, digests = [each.label for each in grid], [each.digest for each in grid]
        results = allocate(shapes, len(numbers))
        found = Study(labels, digests, numbers, results, int(seed), dtype, paired, function, grid)
        leader = jax.process_index() == 0
        runner = _Runner(found, grid, programs, leader)
        if checkpoint is not None or jax.process_count() > 1:
            runner.resume(checkpoint, [each.digest for each in shared.values()])
        bar = {"total": found.done.size, "initial": int(found.done.sum()), "unit": " replicates"}
        with tqdm(**bar, disable=not (progress and leader), leave=False, delay=1) as shown:
            for scenario in range(len(grid)):
                runner.finish(scenario, shown.update)
        devices.from_every_host(np.zeros(1))  # Nobody goes on before the last part is written.
    found.seconds = {"compile": time.perf_counter() - begun - runner.busy, "run": runner.busy}
    _warn_of_failures(found)
    return found


def _numbers(replicates: Any) -> np.ndarray:
    if isinstance(replicates, Integral) and 0 < int(replicates) <= MAX_REPLICATES:
        return np.arange(int(replicates), dtype=np.int32)
    numbers = np.asarray(replicates)
    listed = numbers.ndim == 1 and numbers.size and numbers.dtype.kind in "iu"
    if not listed or numbers.min() < 0 or numbers.max() >= MAX_REPLICATES:
        raise ValueError(
            f"`replicates` is a whole number from 1 to {MAX_REPLICATES:,}, or a list of "
            f"replicates' numbers; got {replicates!r:.60}."
        )
    return np.unique(numbers).astype(np.int32)


class _Runner:
    """Fills in a study's results."""

    def __init__(
        self, study: Study, grid: list[Setting], programs: list[Program], leader: bool
    ) -> None:
        self._study, self._grid, self._programs, self._leader = study, grid, programs, leader
        self._checkpoint: Checkpoint | None = None
        self._sizes: dict[Program, int] = {}
        #: The seconds that replicates have run for.
        self.busy = 0.0

    def _run(self, scenario: int, places: Any) -> dict[str, Any]:
        numbers, root = self._study.replicates[places], self._study._root(scenario)
        return self._programs[scenario].run(numbers, root, self._grid[scenario].values)

    def resume(self, folder: str | Path | None, digests: list[str]) -> None:
        """Take in what a checkpoint has, and see that all processes agree on what is left."""
        study = self._study
        if folder is not None:
            self._checkpoint = Checkpoint(Path(folder), study)
            self._checkpoint.open(digests, self._leader)
        words = repr((digests, study._identities[1], study.seed, study.paired)).encode()
        devices.check_same_on_hosts(
            (np.frombuffer(words, np.uint8), study.replicates, study.done),
            "The processes differ in their function, scenarios, seed or checkpoint. Each must "
            "make the same call, with a checkpoint folder that all of them can read.",
        )
        if self._checkpoint and not all(map(self._repeats, range(len(self._grid)))):
            raise self._checkpoint.changed_function()

    def _repeats(self, scenario: int) -> bool:
        """Whether some kept replicates, failed ones too, come out the same again."""
        done, results = self._study.done[scenario], self._study.results[scenario]
        failed = [a.status.any(axis=1) for a in results.values() if isinstance(a, Finding)]
        places = np.concatenate([np.flatnonzero(done & a)[:_RERUN] for a in (done, *failed)])
        size = self._programs[scenario].capacity
        for first in range(0, len(places), size):
            some = places[first : first + size]
            pairs = zip(*map(jax.tree.leaves, (results, self._run(scenario, some))), strict=True)
            for kept, again in pairs:
                slack = np.finfo(self._study.dtype).eps ** 0.4
                scale = np.abs(np.nan_to_num(again * 1.0, posinf=0, neginf=0)).max(axis=0)
                if not np.isclose(kept[some], again, slack, slack * scale, equal_nan=True).all():
                    return False
        return True

    def finish(self, scenario: int, report: Callable[[int], Any]) -> None:
        """Run the replicates that a scenario still lacks."""
        edges = np.flatnonzero(np.diff(self._study.done[scenario], prepend=True, append=True))
        for first, stop in edges.reshape(-1, 2).tolist():
            saved, since = first, self.busy
            try:
                while first < stop:
                    count = self._chunk(scenario, first, stop)
                    first += count
                    report(count)
                    if self.busy - since >= min(_UNSAVED_SHARE * self.busy, _UNSAVED_SECONDS):
                        self._save(scenario, saved, first)
                        saved, since = first, self.busy
            finally:
                self._save(scenario, saved, first)

    def _save(self, scenario: int, first: int, stop: int) -> None:
        if self._checkpoint is not None and self._leader and first < stop:
            self._checkpoint.write(scenario, first, stop)

    def _chunk(self, scenario: int, first: int, stop: int) -> int:
        program = self._programs[scenario]
        if program not in self._sizes:
            self._run(scenario, slice(0))  # Compiles it.
            self._sizes[program] = lanes() if on_cpu() else program.capacity
        size, begun = self._sizes[program], time.perf_counter()
        rows = slice(first, min(first + size, stop))
        found, results = self._run(scenario, rows), self._study.results[scenario]
        for target, values in zip(*map(jax.tree.leaves, (results, found)), strict=True):
            target[rows] = values
        self._study.done[scenario, rows] = True
        self.busy += (seconds := time.perf_counter() - begun)
        if size < program.capacity and rows.stop - first == size:
            growth = int(np.clip(_CHUNK_SECONDS / seconds, 1, 16))
            growth = int(devices.from_every_host(np.array(growth, np.int32))[0])
            self._sizes[program] = min(size * growth, program.capacity)
        return rows.stop - first


def _warn_of_failures(found: Study) -> None:
    failures = found.failures()
    if len(failures):
        counts = failures.groupby(["method", "cause"], sort=False)["count"].sum()
        causes = ", ".join(
            f"{count:,} {cause} in {name}" for (name, cause), count in counts.items()
        )
        warn(
            f"Some analyses of the {found.done.size:,} replicates failed: {causes}. The summary "
            "counts them and leaves them out, which can flatter a method. See `failures()`."
        )
