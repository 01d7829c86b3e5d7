"""Example data from R's survival package. CREDITS.md in this folder has sources and licence."""

from importlib.resources import files

import pandas as pd

__all__ = ["load"]

_CATEGORIES: dict[str, dict[str, pd.CategoricalDtype]] = {
    "colon": {
        "rx": pd.CategoricalDtype(["Obs", "Lev", "Lev+5FU"]),
        "sex": pd.CategoricalDtype(["Female", "Male"]),
        "differ": pd.CategoricalDtype(["well", "moderate", "poor"], ordered=True),
        "extent": pd.CategoricalDtype(
            ["submucosa", "muscle", "serosa", "contiguous structures"], ordered=True
        ),
        "surg": pd.CategoricalDtype(["short", "long"], ordered=True),
    },
    "heart": {},
    "lung": {},
    "mgus2": {"sex": pd.CategoricalDtype(["F", "M"])},
    "pbcseq": {"sex": pd.CategoricalDtype(["f", "m"])},
    "veteran": {"celltype": pd.CategoricalDtype(["squamous", "smallcell", "adeno", "large"])},
}


def load(name: str) -> pd.DataFrame:
    """One of colon, heart, lung, mgus2, pbcseq and veteran, with its categories in order."""
    if name not in _CATEGORIES:
        raise ValueError(f"There is no data set {name!r}; choose from {list(_CATEGORIES)}.")
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, dtype=_CATEGORIES[name])
