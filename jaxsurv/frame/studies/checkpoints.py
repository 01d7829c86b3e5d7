"""A study's folder: `study.zip` says what the study is, and each `part-*.zip` holds replicates."""

import functools
import hashlib
import json
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsurv.frame.saving import archives
from jaxsurv.frame.studies.results import Study, allocate
from jaxsurv.messages import warn
from jaxsurv.simulation.finding import Finding

FORMAT = 1
_COLUMNS = ("estimate", "std_error", "conf_low", "conf_high", "truth", "status")
_ANOTHER_FOLDER = "Give this study a folder of its own; js.load(folder) opens the other one."


@functools.cache
def software() -> str:
    """A digest of all that decides, besides the user's code, how a function is traced."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(path.read_bytes())
    versions = [metadata.version(name) for name in ("jax", "numpy", "numpyro", "optax")]
    processor = np.show_config("dicts").get("SIMD Extensions")
    digest.update(repr((versions, processor, jax.default_backend())).encode())
    return digest.hexdigest()


def _outline(value: Any) -> dict[str, Any]:
    if isinstance(value, Finding):
        return {"terms": list(value.terms), "level": value.level, "dtype": value.truth.dtype.name}
    return {"shape": list(value.shape[1:]), "dtype": value.dtype.name}


def _shaped(outline: dict[str, Any]) -> Any:
    dtype = np.dtype(outline["dtype"])
    if dtype.kind not in "biufc":
        raise ValueError(f"it holds values of type {dtype}")
    if "terms" not in outline:
        return jax.ShapeDtypeStruct(tuple(outline["shape"]), dtype)
    terms = tuple(outline["terms"])
    columns = [jax.ShapeDtypeStruct((len(terms),), kind) for kind in [dtype] * 5 + [np.int8]]
    return Finding(*columns, terms, outline["level"])  # type: ignore[call-arg, arg-type]


def _arrays(results: dict[str, Any]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for place, value in enumerate(results.values()):
        if isinstance(value, Finding):
            arrays |= {f"{place}.{column}": getattr(value, column) for column in _COLUMNS}
        else:
            arrays[str(place)] = value
    return arrays


def _describe(study: Study) -> dict[str, Any]:
    """Its keys are also what a refusal calls each difference."""
    return {
        "seed": study.seed,
        "dtype": study.dtype.name,
        "pairing": study.paired,
        "scenarios": [[label, digest] for label, digest in zip(*study._identities, strict=True)],
        "outputs": [[[name, _outline(a)] for name, a in each.items()] for each in study.results],
    }


class Checkpoint:
    """The files of one study."""

    def __init__(self, folder: Path, study: Study) -> None:
        self._folder, self._study, self._description = folder, study, _describe(study)
        self._code: Any = None

    @property
    def _identity(self) -> str:
        text = json.dumps([self._description, self._code]).encode()
        return hashlib.sha256(text + self._study.replicates.astype("<i8").tobytes()).hexdigest()

    def open(self, programs: list[str], writes: bool) -> None:
        """Start the folder or read it. Only the same software traces a function in the same way."""
        study, self._code = self._study, {"software": software(), "programs": programs}
        if not (self._folder / "study.zip").exists():
            if any(self._folder.glob("part-*.zip")):
                raise ValueError(
                    f"{self._folder} has parts of a study, but has lost its study.zip. Restore "
                    "that, or use another folder."
                )
            if writes:
                contents = {"jaxsurv_study": FORMAT, "study": self._description, "code": self._code}
                numbers = {"replicates": study.replicates}
                archives.write(self._folder / "study.zip", "study.json", contents, numbers)
            return
        saved, code = _read_study(self._folder)
        theirs = _describe(saved)
        changed = [name for name, a in self._description.items() if repr(a) != repr(theirs[name])]
        changed += ["replicates"] * (not np.array_equal(saved.replicates, study.replicates))
        labels = [repr(each._identities[1]) for each in (saved, study)]
        changed = [name for name in changed if name != "scenarios" or labels[0] != labels[1]]
        if changed:
            raise ValueError(
                f"{self._folder} holds another study, which differs in its "
                f"{' and '.join(changed)}. {_ANOTHER_FOLDER}"
            )
        if code["software"] == software() and code["programs"] != programs:
            raise self.changed_function()
        self._description, self._code = theirs, code
        self.read_parts()

    def changed_function(self) -> ValueError:
        return ValueError(
            f"{self._folder} was made by another function: this one, or something that it uses, "
            f"has changed. {_ANOTHER_FOLDER}"
        )

    def write(self, scenario: int, first: int, stop: int) -> None:
        """Keep a run of one scenario's replicates."""
        arrays = {k: a[first:stop] for k, a in _arrays(self._study.results[scenario]).items()}
        contents = {"study": self._identity, "scenario": scenario, "first": first, "stop": stop}
        archives.write(self._folder / f"part-{scenario}-{first}.zip", "part.json", contents, arrays)

    def read_parts(self) -> None:
        """Fill in the study's results."""
        study, identity = self._study, self._identity
        for path in sorted(self._folder.glob("part-*.zip")):
            try:
                with path.open("rb") as file:
                    contents, arrays = archives.read(file, "part.json")
                if own := contents["study"] == identity:
                    scenario, rows = (
                        contents["scenario"],
                        slice(contents["first"], contents["stop"]),
                    )
                    for name, target in _arrays(study.results[scenario]).items():
                        target[rows] = arrays[name].reshape(target[rows].shape)
                    study.done[scenario, rows] = True
            except Exception as error:
                warn(f"{path} is damaged ({error!r:.100}), so its replicates count as not yet run.")
                continue
            if not own:
                raise ValueError(f"{path} is a part of another study. Move it out of this folder.")


def _read_study(folder: Path) -> tuple[Study, dict[str, Any]]:
    """A study without its results, and the digests of its code."""
    if not (path := folder / "study.zip").exists():
        raise ValueError(f"{folder} is a folder, but not the checkpoint of a study.")
    with path.open("rb") as file:
        try:
            contents, arrays = archives.read(file, "study.json")
            if (version := contents["jaxsurv_study"]) <= FORMAT:
                saved, numbers = contents["study"], arrays["replicates"]
                shapes = [{name: _shaped(a) for name, a in each} for each in saved["outputs"]]
                labels, digests = map(list, zip(*saved["scenarios"], strict=True))
                options = saved["seed"], np.dtype(saved["dtype"]), saved["pairing"]
                study = Study(labels, digests, numbers, allocate(shapes, len(numbers)), *options)
                return study, {name: contents["code"][name] for name in ("software", "programs")}
        except Exception as error:
            raise ValueError(
                f"{path} is damaged, or jaxsurv did not write it ({error!r:.100}). Copy it again, "
                "or start the study in another folder."
            ) from error
    raise ValueError(f"{path} has format {version}; this release reads {FORMAT}. Upgrade jaxsurv.")


def load_study(folder: Path) -> Study:
    """The replicates in a checkpoint, without the function that made them."""
    study, code = _read_study(folder)
    checkpoint = Checkpoint(folder, study)
    checkpoint._code = code
    checkpoint.read_parts()
    if not study.done.all():
        warn(
            f"The study in {folder} is unfinished: {study.done.sum():,} of {study.done.size:,} "
            "replicates have run. Call js.study with this checkpoint to finish it."
        )
    return study
