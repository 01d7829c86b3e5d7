"""Writing and reading a fit's file."""

import json
import os
import secrets
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurv.estimands.steps.tables import StepTables
from jaxsurv.frame.saving import schema
from jaxsurv.frame.saving.codec import Decoder, Encoder, NeedsCode
from jaxsurv.frame.step_curves import Baselines
from jaxsurv.inference.nuts import Draws
from jaxsurv.messages import Absent


def _tables(steps: Any, counts: bool = False) -> StepTables:
    return steps if isinstance(steps, StepTables) else StepTables(steps, counts)


def _state(fit: Any, names: list[str], rows: bool) -> dict[str, Any]:
    """The attributes that are saved."""
    usable = getattr(fit, "_has_estimates", True)
    derived = {"_steps", "_baselines", "_errors"} if rows or not usable else set()
    state = {name: getattr(fit, name) for name in names if name not in derived}
    if isinstance(
        state.get("result"), Draws
    ):  # Its priors are objects, so a table stands for them.
        state["result"] = replace(state["result"], prior=None)
    if "_options" in state:
        state["_options"] = (
            None if not rows or state["_options"]["optimizer"] else state["_options"]
        )
    if "_job" not in state or (rows and not isinstance(fit._job, Absent)):
        return state
    if rows:
        raise Absent.error("Saving the rows")
    absent, history = Absent(bool(fit._job.robust)), fit._specification.history
    state |= {
        name: absent for name in ("_job", "_population", "_resampling", "_options") if name in state
    }
    state["_visits"] = {} if history is None else history.outline(fit._visits)
    if "_steps" in state:
        state["_steps"] = _tables(state["_steps"])
    if "_baselines" in state:
        survival, hazard = state["_baselines"]
        state["_baselines"] = Baselines(_tables(survival, not survival.draws), _tables(hazard))
    return state


def save(fit: Any, path: str | Path, rows: bool) -> None:
    """See `Saved.save`."""
    encode, path = Encoder(lambda each, names: _state(each, names, rows)), Path(path)
    contents = json.dumps({"jaxsurv_format": schema.FORMAT, "fit": encode(fit)})
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("fit.json", contents)
                for name, array in encode.arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(
    path: str | Path, *, family: Any = None, encoder: Any = None, activation: Any = None
) -> Any:
    """Read what `save` wrote. Nothing in the file is run.

    Args:
        path: The file.
        family: The class, if the model has a family of your own.
        encoder: The pair `(apply, params)`, if it has an encoder of your own. The trained
            parameters come from the file.
        activation: The function, if a `js.MLP` was given one rather than its name.
    """
    own = {"family": family, "encoder": encoder, "activation": activation}
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                contents = json.loads(_checked(archive, file).read("fit.json"))
                if (version := contents["jaxsurv_format"]) <= schema.FORMAT:
                    fit = Decoder(_arrays(archive), own)(contents["fit"])
                    if type(fit) not in schema.FITS:
                        raise ValueError("it holds no fit")
                    return fit
        except NeedsCode:
            raise
        except Exception as error:
            raise ValueError(
                f"{path} is damaged, or is not a model that jaxsurv saved ({error!r:.100}). "
                "Copy or save it again."
            ) from error
    raise ValueError(
        f"{path} has format {version}; this release reads {schema.FORMAT}. Upgrade jaxsurv."
    )


def _checked(archive: zipfile.ZipFile, file: Any) -> zipfile.ZipFile:
    """Members are stored as they are, so reading takes no more memory than the file's size."""
    if sum(member.file_size for member in archive.infolist()) > os.fstat(file.fileno()).st_size:
        raise ValueError("it is compressed")
    if (name := archive.testzip()) is not None:
        raise ValueError(f"the checksum of {name} is wrong")
    return archive


def _arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    names = (name for name in archive.namelist() if name.endswith(".npy"))
    return {n[:-4]: np.lib.format.read_array(archive.open(n), allow_pickle=False) for n in names}
