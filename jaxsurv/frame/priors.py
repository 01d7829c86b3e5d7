"""Priors by the names of a formula's terms."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.specification import Specification
from jaxsurv.inference.priors import check_priors, check_shape
from jaxsurv.messages import listing
from jaxsurv.models.coordinates import RegressionPrior
from jaxsurv.models.mtlr.objective import BASELINE_SCALES, NORMALS
from jaxsurv.models.origins import Roles
from jaxsurv.models.priors import Entry


def translate_priors(
    specification: Specification, priors: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The user's priors under the array level's names."""
    given, translated, used = check_priors(priors), {}, set()
    classes = {p.key for p in specification.parameters if not p.is_weight}
    classes |= {name for name in specification.predictors if f"{name}:intercept" in classes}
    known = sorted(classes)
    for parameter in specification.parameters:
        prefix, key, names = parameter.prefix, parameter.key, [parameter.name]
        if parameter.term is not None and parameter.is_weight:
            names = [f"{prefix}simplex:{parameter.term.label}"]
        elif parameter.term is not None:
            key, names = f"{key}[{parameter.position[0]}]", [*names, prefix + parameter.term.label]
        known += names
        for name in (name for name in reversed(names) if name in given):
            if name in classes:
                raise ValueError(
                    f"The prior {name!r} could be a class or a term. Rename the column."
                )
            if not parameter.is_weight:
                check_shape(name, given[name], ())
            translated[key] = given[name]
            used.add(name)
    if unknown := set(given) - used - classes:
        raise ValueError(
            f"No parameter takes the prior {listing(sorted(unknown))}. "
            f"Choose from {', '.join(map(repr, list(dict.fromkeys(known))[:40]))}."
        )
    return translated | {name: prior for name, prior in given.items() if name in classes}


def describe_priors(specification: Specification, prior: RegressionPrior) -> pd.DataFrame:
    """A table of the priors that a posterior was sampled with."""
    rows, anchored = {}, getattr(specification.kernel, "roles", Roles()).anchored
    for number, (name, predictor) in enumerate(sorted(specification.predictors.items())):
        prefix = f"{name}:" if name else ""
        part = prior.parts[prefix]
        labels = ["Intercept"] * (predictor.intercept is True)
        for j, coefficient in enumerate(predictor.names):
            labels += [coefficient] * (len(predictor.monotonic.get(j, "01")) - 1)
        levels = {"Intercept", *predictor.stand_ins}
        covered = [(c, i, entry) for entry in part.entries for i, c in enumerate(entry.covers)]
        for column, position, entry in sorted(covered, key=lambda each: each[0]):
            subject = "coefficient"
            if labels[column] in levels and (entry.name is None or predictor.intercept is True):
                subject = f"{name if entry.natural else 'intercept'} at mean covariates"
                if entry.name is None and number == anchored:
                    subject += " and mean follow-up time"
            rows[prefix + labels[column]] = _row(entry, position, subject)
        for entry in part.simplexes:
            rows[f"{prefix}simplex:{labels[entry.covers[0]]}"] = _row(entry, None, "weights")
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["prior", "on", "source"])
    return table.rename_axis("term")


def describe_mtlr_priors(model: Any, given: Mapping[str, Any]) -> pd.DataFrame:
    """The same for an MTLR, from the means and scales that the user chose."""
    level, step, own = BASELINE_SCALES
    walk = f"Normal(0, {level}) + steps of Normal(0, {step}) + Normal(0, {own})"
    rows = {"baseline": [walk, "log odds of the hazards, less a constant hazard's", "default"]}
    if model.l2 is not None:
        rows["weights"] = ["the penalty times the rows", "weights", "user"]
    subjects = {"coef": "mean log odds ratio per SD", "drift": "its change over follow-up"}
    for name, (mean, scale) in (NORMALS | dict(given)).items() if model.l2 is None else ():
        rows[name] = [
            f"Normal({mean:.4g}, {scale:.4g})",
            subjects[name],
            "user" if name in given else "default",
        ]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["prior", "on", "source"])
    return table.rename_axis("term")


def _row(entry: Entry, position: int | None, subject: str) -> list[str]:
    return [_spell(entry.prior, position), subject, "default" if entry.name is None else "user"]


def _spell(value: Any, position: int | None) -> str:
    """A distribution as its constructor call, with each vector argument at one position."""
    if hasattr(value, "log_prob"):
        position = None if value.event_shape else position
        names = [
            name for name in inspect.signature(type(value)).parameters if name != "validate_args"
        ]
        shown = [getattr(value, name) for name in names if getattr(value, name, None) is not None]
        return f"{type(value).__name__}({', '.join(_spell(each, position) for each in shown)})"
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim > 1:
        return "..."
    if array.ndim == 0 or position is not None:
        return f"{array.flat[(position or 0) % array.size] + 0:.4g}"
    return f"[{', '.join(f'{each:.4g}' for each in array)}]"
