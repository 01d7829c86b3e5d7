"""Fast survival analysis as pure JAX functions."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxsurv.distributions.base import Distribution
from jaxsurv.distributions.exponential import Exponential
from jaxsurv.distributions.mixture import Mixture
from jaxsurv.distributions.weibull import Weibull
from jaxsurv.inference.maximize import Result, maximize
from jaxsurv.inference.newton import newton
from jaxsurv.inference.objective import Model
from jaxsurv.inference.status import Status
from jaxsurv.messages import JaxsurvWarning
from jaxsurv.models.design import Design
from jaxsurv.models.parametric import Parametric
from jaxsurv.numerics.batching import batched
from jaxsurv.outcome import Surv

if TYPE_CHECKING:
    from jaxsurv import datasets, plots
    from jaxsurv.frame.curves import Curves, Predictions
    from jaxsurv.frame.estimate import Estimate
    from jaxsurv.frame.fitted import FitError
    from jaxsurv.frame.fitting import Fit, fit
    from jaxsurv.frame.sampling import Posterior, sample
    from jaxsurv.inference.nuts import Draws, nuts

__version__ = "0.1.0"

__all__ = [
    "Curves",
    "Design",
    "Distribution",
    "Draws",
    "Estimate",
    "Exponential",
    "Fit",
    "FitError",
    "JaxsurvWarning",
    "Mixture",
    "Model",
    "Parametric",
    "Posterior",
    "Predictions",
    "Result",
    "Status",
    "Surv",
    "Weibull",
    "batched",
    "datasets",
    "fit",
    "maximize",
    "newton",
    "nuts",
    "plots",
    "sample",
]

# These need pandas, NumPyro or matplotlib, which load on first use.
_LAZY = {
    "frame.curves": ("Curves", "Predictions"),
    "frame.estimate": ("Estimate",),
    "frame.fitted": ("FitError",),
    "frame.fitting": ("Fit", "fit"),
    "frame.sampling": ("Posterior", "sample"),
    "inference.nuts": ("Draws", "nuts"),
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "plots"):
        return importlib.import_module(f"jaxsurv.{name}")
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"jaxsurv.{module}"), name)
    raise AttributeError(f"module 'jaxsurv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
