"""Fast survival analysis as pure JAX functions."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxsurv.distributions.base import Distribution, family
from jaxsurv.distributions.effects import Accelerated, Proportional
from jaxsurv.distributions.exponential import Exponential
from jaxsurv.distributions.gamma import Gamma, GeneralizedGamma
from jaxsurv.distributions.gompertz import Gompertz, GompertzMakeham
from jaxsurv.distributions.hazard import Hazard
from jaxsurv.distributions.loglogistic import LogLogistic
from jaxsurv.distributions.lognormal import LogNormal
from jaxsurv.distributions.mixture import Mixture
from jaxsurv.distributions.piecewise import PiecewiseExponential
from jaxsurv.distributions.royston_parmar import RoystonParmar
from jaxsurv.distributions.weibull import Weibull
from jaxsurv.inference.maximize import Result, maximize
from jaxsurv.inference.newton import newton
from jaxsurv.inference.objective import Model
from jaxsurv.inference.status import FitError, Status
from jaxsurv.messages import JaxsurvWarning
from jaxsurv.models.cox import Cox
from jaxsurv.models.design import Design
from jaxsurv.models.logistic import Logistic
from jaxsurv.models.mixed import MixedResult, past_effects, reml
from jaxsurv.models.mtlr.model import MTLR, Training
from jaxsurv.models.mtlr.networks import MLP
from jaxsurv.models.parametric import Parametric
from jaxsurv.models.partly_conditional import PartlyConditional, Visits
from jaxsurv.nonparametric.kaplan_meier import KaplanMeier
from jaxsurv.numerics.batching import batched
from jaxsurv.numerics.devices import across_hosts
from jaxsurv.outcome import Surv
from jaxsurv.simulation.finding import Finding, finding
from jaxsurv.simulation.markers import Cohort, simulate_visits
from jaxsurv.simulation.outcomes import censoring_rate, simulate

if TYPE_CHECKING:
    from jaxsurv import datasets, metrics, plots
    from jaxsurv.frame.bootstrap import Bootstrap, bootstrap
    from jaxsurv.frame.comparison import compare, likelihood_ratio_test
    from jaxsurv.frame.cox import CoxFit
    from jaxsurv.frame.cross_validation import cross_validate
    from jaxsurv.frame.curves import Curves, Predictions
    from jaxsurv.frame.estimate import Estimate
    from jaxsurv.frame.fitting import Fit
    from jaxsurv.frame.horizons import Horizons
    from jaxsurv.frame.kaplan_meier import KaplanMeierFit, logrank
    from jaxsurv.frame.marker import MarkerFit, fit_marker
    from jaxsurv.frame.maximum_likelihood import fit
    from jaxsurv.frame.mtlr import MTLRFit, NeuralFit
    from jaxsurv.frame.sampling import Posterior, sample
    from jaxsurv.frame.saving.files import load
    from jaxsurv.frame.studies.results import Study
    from jaxsurv.frame.studies.running import study
    from jaxsurv.frame.training import Trained, train
    from jaxsurv.frame.validation import validate
    from jaxsurv.inference.nuts import Draws, nuts

__version__ = "0.1.0"

__all__ = [
    "MLP",
    "MTLR",
    "Accelerated",
    "Bootstrap",
    "Cohort",
    "Cox",
    "CoxFit",
    "Curves",
    "Design",
    "Distribution",
    "Draws",
    "Estimate",
    "Exponential",
    "Finding",
    "Fit",
    "FitError",
    "Gamma",
    "GeneralizedGamma",
    "Gompertz",
    "GompertzMakeham",
    "Hazard",
    "Horizons",
    "JaxsurvWarning",
    "KaplanMeier",
    "KaplanMeierFit",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "MTLRFit",
    "MarkerFit",
    "MixedResult",
    "Mixture",
    "Model",
    "NeuralFit",
    "Parametric",
    "PartlyConditional",
    "PiecewiseExponential",
    "Posterior",
    "Predictions",
    "Proportional",
    "Result",
    "RoystonParmar",
    "Status",
    "Study",
    "Surv",
    "Trained",
    "Training",
    "Visits",
    "Weibull",
    "across_hosts",
    "batched",
    "bootstrap",
    "censoring_rate",
    "compare",
    "cross_validate",
    "datasets",
    "family",
    "finding",
    "fit",
    "fit_marker",
    "likelihood_ratio_test",
    "load",
    "logrank",
    "maximize",
    "metrics",
    "newton",
    "nuts",
    "past_effects",
    "plots",
    "reml",
    "sample",
    "simulate",
    "simulate_visits",
    "study",
    "train",
    "validate",
]

# These need pandas, NumPyro or matplotlib, which load on first use.
_LAZY = {
    "frame.bootstrap": ("Bootstrap", "bootstrap"),
    "frame.comparison": ("compare", "likelihood_ratio_test"),
    "frame.cross_validation": ("cross_validate",),
    "frame.saving.files": ("load",),
    "frame.studies.results": ("Study",),
    "frame.studies.running": ("study",),
    "frame.validation": ("validate",),
    "frame.cox": ("CoxFit",),
    "frame.curves": ("Curves", "Predictions"),
    "frame.estimate": ("Estimate",),
    "frame.fitting": ("Fit",),
    "frame.horizons": ("Horizons",),
    "frame.kaplan_meier": ("KaplanMeierFit", "logrank"),
    "frame.marker": ("MarkerFit", "fit_marker"),
    "frame.maximum_likelihood": ("fit",),
    "frame.mtlr": ("MTLRFit", "NeuralFit"),
    "frame.training": ("Trained", "train"),
    "frame.sampling": ("Posterior", "sample"),
    "inference.nuts": ("Draws", "nuts"),
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "metrics", "plots", "sklearn"):
        return importlib.import_module(f"jaxsurv.{name}")
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"jaxsurv.{module}"), name)
    raise AttributeError(f"module 'jaxsurv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
