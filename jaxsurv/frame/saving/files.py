"""Writing and reading a fit's file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxsurv.estimands.steps.tables import StepTables
from jaxsurv.frame.saving import archives, schema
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
    contents = {"jaxsurv_format": schema.FORMAT, "fit": encode(fit)}
    archives.write(path, "fit.json", contents, encode.arrays)


def load(
    path: str | Path, *, family: Any = None, encoder: Any = None, activation: Any = None
) -> Any:
    """Read what `save` wrote. Nothing in the file is run.

    Args:
        path: The file, or the checkpoint folder of a study.
        family: The class, if the model has a family of your own.
        encoder: The pair `(apply, params)`, if it has an encoder of your own. The trained
            parameters come from the file.
        activation: The function, if a `js.MLP` was given one rather than its name.
    """
    own = {"family": family, "encoder": encoder, "activation": activation}
    if Path(path).is_dir():
        from jaxsurv.frame.studies.checkpoints import load_study

        return load_study(Path(path))
    with Path(path).open("rb") as file:
        try:
            contents, arrays = archives.read(file, "fit.json")
            if (version := contents["jaxsurv_format"]) <= schema.FORMAT:
                fit = Decoder(arrays, own)(contents["fit"])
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
