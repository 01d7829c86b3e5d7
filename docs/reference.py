"""Writes reference.md from the package's docstrings: `python docs/reference.py`."""

import functools
import inspect
import re
from pathlib import Path

import jaxsurv as js

PAGE = Path(__file__).with_suffix(".md")
HEAD = """# Reference

Every public name, with `js` for `jaxsurv`. `make reference` writes this page from the docstrings.
"""
MODULES = js, js.metrics, js.plots, js.datasets, js.sklearn
#: Members that only the package's own layers call.
INTERNAL = set(
    """anchor anchors apply arrange average centred_on check_slope collapse constant expand
    from_predictors has_intercept has_risks init is_stepped log_scale matrix objective of
    own_parameter own_parameters parts paths per_member place_cuts power predictor predictors proper
    recipe records replace rises risk_sets risk_sign row_log_likelihood shaped_like shapes shift
    shifted simplified single size sources spread stacked stand_ins step take unchecked values
    visit_records width with_axis with_knots without_patterns""".split()  # noqa: SIM905
)
#: An attribute's comment, and its name or names.
ATTRIBUTE = re.compile(r"((?:^ *#: .*\n)+) *((?:(?:self\.)?\w+(?:, )?)+)(?::| =)", re.MULTILINE)


class Plain(str):
    __repr__ = str.__str__


def signature(function):
    """Without types, which the source has."""

    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and callable(default):
            default = Plain(default.__name__)
        return parameter.replace(annotation=parameter.empty, default=default)

    own = inspect.signature(function).parameters.values()
    shown = [plain(p) for p in own if p.name not in ("self", "cls") and p.name[0] != "_"]
    return str(inspect.Signature(shown))


def markdown(text):
    """A docstring in Google's style."""
    blocks = []
    for block in text.split("\n\n"):
        title, _, body = block.partition(":\n")
        if title in ("Args", "Raises"):
            items = re.sub(r"\n {5,}", " ", body)
            lead = "Raises " * (title == "Raises")
            block = re.sub(r"^ +([\w*, ]+):", rf"- {lead}`\1`:", items, flags=re.MULTILINE)
        elif title == "Returns":
            block = f"Returns: {' '.join(body.split())}"
        blocks.append(block.replace(":\n    >>>", ":\n\n    >>>"))
    return "\n\n".join(blocks)


def own_members(cls):
    """The label and the text of each documented member that a class itself defines."""
    for comment, names in ATTRIBUTE.findall(inspect.getsource(cls)):
        label = names.replace("self.", "")
        yield label.partition(",")[0], label, " ".join(comment.replace("#:", "").split())
    for name, member in vars(cls).items():
        if isinstance(member, property | functools.cached_property):
            yield name, name, inspect.cleandoc(member.__doc__ or "")
        elif inspect.isfunction(function := getattr(member, "__func__", member)):
            yield name, name + signature(function), inspect.cleandoc(function.__doc__ or "")


def members(cls, title, seen):
    """Each is described under the first class that has it."""
    lines, names, shared = [], set(), {}
    for base in (base for base in cls.__mro__ if base.__module__.startswith("jaxsurv")):
        for name, label, text in own_members(base):
            if name[0] == "_" or name in names | INTERNAL or not text:
                continue
            names.add(name)
            if (first := seen.setdefault((base, name), title)) != title:
                shared.setdefault(first, []).append(f"`{label.partition('(')[0]}`")
                continue
            lines.append(f"- `{label}`: " + re.sub(r"\n(?=.)", "\n  ", markdown(text)))
    if shared.pop("Distribution", None):
        lines.append("- Every member of `Distribution`.")
    return lines + [f"- As in `{first}`: {', '.join(own)}." for first, own in shared.items()]


def page():
    parts, seen = [HEAD.strip()], {}
    for module in MODULES:
        prefix = module.__name__.replace("jaxsurv", "js")
        found = {name: getattr(module, name) for name in module.__all__}
        functions = {n: f for n, f in found.items() if callable(f) and not inspect.isclass(f)}
        classes = {n: c for n, c in found.items() if inspect.isclass(c)}
        parts += [f"## {prefix}", inspect.getdoc(module)]
        for name, function in sorted(functions.items()):
            call = f"`{prefix}.{name}{signature(function)}`"
            parts += [f"### {name}", call, markdown(inspect.getdoc(function))]
        # Bases come first, so that they describe what is inherited.
        first = [js.Distribution, js.Curves, js.Fit]
        for name, cls in sorted(classes.items(), key=lambda item: (item[1] not in first, item[0])):
            parts.append(f"### {name}")
            made_by_users = not cls.__module__.startswith(("jaxsurv.frame", "jaxsurv.inference"))
            if made_by_users and inspect.isfunction(cls.__init__):
                parts.append(f"`{prefix}.{name}{signature(cls.__init__)}`")
            parts += [markdown(inspect.getdoc(cls)), "\n".join(members(cls, name, seen))]
    return "\n\n".join(part for part in parts if part) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
