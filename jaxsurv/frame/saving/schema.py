"""The file format: every kind of object that a file may hold, and the attributes that it keeps.

Saved files depend on these tags and names. To change one, raise `FORMAT` and migrate in `codec`.
"""

import ast

from jaxsurv.distributions import exponential, gamma, gompertz, loglogistic, lognormal, weibull
from jaxsurv.distributions.piecewise import PiecewiseExponential
from jaxsurv.distributions.royston_parmar import RoystonParmar
from jaxsurv.estimands.steps.tables import HazardTables, StepTables
from jaxsurv.frame import bootstrap, coding, mtlr, sampling
from jaxsurv.frame.cohort import Cohort
from jaxsurv.frame.cox import CoxFit
from jaxsurv.frame.expressions import Expression
from jaxsurv.frame.fitting import Fit
from jaxsurv.frame.history import History
from jaxsurv.frame.horizons import Horizons
from jaxsurv.frame.kaplan_meier import KaplanMeierFit
from jaxsurv.frame.marker import MarkerFit, MarkerFormula
from jaxsurv.frame.predictor import CodedTerm, Predictor
from jaxsurv.frame.problem import Problem
from jaxsurv.frame.records import Job
from jaxsurv.frame.specification import Population, Specification
from jaxsurv.frame.step_curves import Baselines
from jaxsurv.frame.strata import Strata
from jaxsurv.frame.table import Labels
from jaxsurv.frame.timeline import Timeline
from jaxsurv.frame.training import Trained
from jaxsurv.inference.bootstrap import Resampling
from jaxsurv.inference.maximize import Result
from jaxsurv.inference.nuts import Draws
from jaxsurv.inference.objective import Records
from jaxsurv.messages import Absent
from jaxsurv.models.bands import Bands
from jaxsurv.models.cox import Cox
from jaxsurv.models.design import Design
from jaxsurv.models.logistic import Binary, Logistic
from jaxsurv.models.mixed import MixedResult
from jaxsurv.models.mtlr.linear import Path
from jaxsurv.models.mtlr.model import MTLR, MTLRResult, Training
from jaxsurv.models.mtlr.networks import MLP
from jaxsurv.models.parametric import Parametric
from jaxsurv.models.partly_conditional import PartlyConditional
from jaxsurv.nonparametric.hazard import EventTimes
from jaxsurv.nonparametric.kaplan_meier import KaplanMeier
from jaxsurv.outcome import Surv

FORMAT = 1

FAMILIES = {
    family.__name__: family
    for family in (
        *(exponential.Exponential, weibull.Weibull, lognormal.LogNormal, loglogistic.LogLogistic),
        *(gamma.Gamma, gamma.GeneralizedGamma, gompertz.Gompertz, gompertz.GompertzMakeham),
        *(PiecewiseExponential, RoystonParmar),
    )
}

_ANY = (
    "_job _specification _population _visits _notes _size _typical_horizon "
    "model formula rows events"
)
_FIT = f"{_ANY} result status converged log_likelihood _size_for_bic _fractional"
_POSTERIOR = f"{_ANY} result divergences _longest_path _values _priors"
_BOOTSTRAP = f"{_ANY} fit _original replicates failed _status _scheme _resampling _kept _params"
_RESULT = "params std_error covariance model_covariance log_likelihood status culprit steps"

#: What `load` can return. Tables that follow from the rows are left out if those are kept.
FITS = {
    Fit: _FIT,
    CoxFit: f"{_FIT} _steps",
    mtlr.MTLRFit: f"{_FIT} l2 objective _spreads _errors",
    mtlr.NeuralFit: f"{_ANY} result history best_epoch _options",
    KaplanMeierFit: f"{_ANY} _baselines _totals_by_group",
    sampling.Posterior: _POSTERIOR,
    sampling.CoxPosterior: f"{_POSTERIOR} _seed _steps",
    sampling.MTLRPosterior: f"{_POSTERIOR} _spreads",
    bootstrap.Bootstrap: _BOOTSTRAP,
    bootstrap.CoxBootstrap: f"{_BOOTSTRAP} _steps",
    bootstrap.MTLRBootstrap: f"{_BOOTSTRAP} _spreads",
    bootstrap.NeuralBootstrap: _BOOTSTRAP,
    bootstrap.KaplanMeierBootstrap: f"{_BOOTSTRAP} _baselines",
    Horizons: "_specification _fits model formula",
    MarkerFit: (
        "_formula columns _clocks _missing _predictors _fixed _random step result formula rows "
        "subjects residual_variance log_likelihood"
    ),
    Trained: "model params best_epoch history",
}
#: Built by their constructors, from keywords.
RECORDS = {
    Parametric: "family form cuts knots scale boundary",
    Cox: "ties ridge",
    Logistic: "horizon conditional left_limit",
    Binary: "horizon",
    KaplanMeier: "",
    MTLR: "cuts l2 smoothness standardize encoder training",
    MLP: "hidden activation dropout",
    Training: "epochs batch_size patience validation seed",
    PartlyConditional: "model id time",
    Result: _RESULT,
    MTLRResult: f"{_RESULT} l2 objective path scale",
    Path: "l2 loss",
    Draws: "params log_density diverging leapfrog_steps step_size status prior",
    MixedResult: "coef covariance root residual_variance log_likelihood status redundant",
    Specification: "model formulas predictors dtype history bands groups cuts",
    Predictor: "terms offsets intercept strata",
    CodedTerm: "variables codings drops_first",
    coding.Coding: "source",
    coding.Spline: "source knots boundary",
    coding.Levels: "source levels",
    coding.Factor: "source levels",
    coding.Monotonic: "source levels",
    coding.TimeVarying: "source inner spline",
    Expression: "label tree",
    Strata: "codings seen",
    History: "id time smoothers",
    MarkerFormula: "marker fixed random id time",
    Bands: "cuts factors centre",
    Baselines: "survival hazard",
    HazardTables: "steps total variance table",
    EventTimes: "point time stratum",
    Absent: "robust",
    Job: "problem records robust source",
    Problem: "specification x y population visits notes labels fitted",
    Records: "model x y weights cluster",
    Population: "columns labels weights cluster key",
    Labels: "codes levels declared ordered",
    Cohort: "timeline y usable fitted columns",
    Timeline: "subject ids time order same",
    Resampling: "unit size seed",
}
#: Given their attributes directly.
OBJECTS = FITS | {
    StepTables: (
        "coef all_coef bread draws bands factors _centre _level spans bandwidth points _strata "
        "hazard _totals _step_errors _root slopes moments"
    ),
    Design: "x offset rows strata ancillary monotonic intercept",
    Surv: "entry lower upper has_intervals",
}
#: The syntax trees of formulas. They are interpreted, never compiled.
SYNTAX = {
    getattr(ast, name): fields
    for names, fields in {
        "Name": "id ctx",
        "Constant": "value",
        "Call": "func args keywords",
        "keyword": "arg value",
        "BinOp": "left op right",
        "UnaryOp": "op operand",
        "BoolOp": "op values",
        "Compare": "left ops comparators",
        "List Tuple": "elts ctx",
        "Load Add Sub Mult Div Pow USub UAdd Not And Or Eq NotEq In Lt LtE Gt GtE": "",
    }.items()
    for name in names.split()
}
