"""Estimators and scorers for scikit-learn. They need the `sklearn` extra.

`y` is a structured array of a boolean event and a time, as in scikit-survival, or a `js.Surv`.
"""

from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from jaxsurv import metrics
from jaxsurv.frame.maximum_likelihood import fit
from jaxsurv.frame.validation import METRICS
from jaxsurv.models.cox import Cox
from jaxsurv.nonparametric.kaplan_meier import KaplanMeier
from jaxsurv.outcome import Surv

__all__ = ["SurvivalEstimator", "scorer", "structured"]


def structured(time: Any, event: Any) -> np.ndarray:
    """A `y` that scikit-learn can split."""
    y = Surv(time, event)
    both = np.empty(len(y), [("event", bool), ("time", float)])
    both["event"], both["time"] = y.event, y.lower
    return both


def _outcomes(y: Any) -> Surv:
    if isinstance(y, Surv):
        return y
    names = getattr(getattr(y, "dtype", None), "names", None) or ()
    events = [name for name in names if y.dtype[name].kind == "b"]
    if len(names) != 2 or len(events) != 1:
        raise ValueError(
            "`y` must be a structured array with a boolean event and a time. Make it with "
            "jaxsurv.sklearn.structured(time, event)."
        )
    (event,), (time,) = events, set(names) - set(events)
    return Surv(y[time].copy(), y[event].copy(), names={"time": time, "event": event})


class SurvivalEstimator(BaseEstimator):
    """Any model of jaxsurv. Its options can be tuned by name, as in `{"model__l2": [0.1, 1]}`.

    Args:
        model: By default `js.Cox()`.
        terms: The right-hand side of a formula. An array's columns are `x0`, `x1` and so on.
        ancillary: As in `js.fit`.

    Attributes:
        fit_: What `js.fit` returned.
    """

    def __init__(self, model: Any = None, terms: str = ".", ancillary: Any = None) -> None:
        self.model, self.terms, self.ancillary = model, terms, ancillary

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = super().get_params(deep=False)
        return own | _options(self._model, "model") if deep else own

    def set_params(self, **params: Any) -> Self:
        super().set_params(**{name: v for name, v in params.items() if "__" not in name})
        nested = {name: value for name, value in params.items() if "__" in name}
        if unknown := set(nested) - set(known := _options(self._model, "model")):
            raise ValueError(f"The model has no option {sorted(unknown)}; it has {list(known)}.")
        for name, value in sorted(nested.items()):
            self.model = _replaced(self._model, name.split("__")[1:], value)
        return self

    @property
    def _model(self) -> Any:
        return Cox() if self.model is None else self.model

    def _columns(self, X: Any) -> dict[str, Any]:
        if hasattr(X, "columns"):
            return {str(name): X[name] for name in X.columns}
        x = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
        names = getattr(self, "feature_names_in_", None)
        if x.ndim != 2 or x.shape[1] != getattr(self, "n_features_in_", x.shape[1]):
            raise ValueError(f"`X` must be rows x the fitted features, got the shape {x.shape}.")
        return dict(
            zip((f"x{j}" for j in range(x.shape[1])) if names is None else names, x.T, strict=True)
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by maximum likelihood."""
        for name in ("feature_names_in_", "n_features_in_"):
            self.__dict__.pop(name, None)
        columns, y = self._columns(X), _outcomes(y)
        outcome, call = {"y.time": y.lower, "y.event": y.event}, "y.time, y.event"
        if y.has_intervals:
            outcome, call = (
                {"y.time": y.lower, "y.upper": y.upper},
                "y.time, y.upper, type='interval2'",
            )
        if y.entry is not None:
            outcome, call = outcome | {"y.entry": y.entry}, f"{call}, entry=y.entry"
        if clash := set(columns) & set(outcome):
            raise ValueError(f"The names {sorted(clash)} are kept for the outcome. Rename them.")
        terms = "1" if self.terms == "." and isinstance(self._model, KaplanMeier) else self.terms
        weights = None if sample_weight is None else np.asarray(sample_weight)
        formula, data = f"Surv({call}) ~ {terms}", columns | outcome
        self.fit_ = fit(formula, data, self._model, ancillary=self.ancillary, weights=weights)
        self.n_features_in_ = len(columns)
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.array(list(columns), object)
        return self

    def predictions(self, X: Any) -> Any:
        """The rows' `js.Predictions`."""
        check_is_fitted(self)
        return self.fit_.predict(self._columns(X))

    def predict(self, X: Any) -> np.ndarray:
        """A ranking in which higher means higher risk."""
        return np.array(self.predictions(X).crank)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Rows x times of survival probabilities."""
        return self.predictions(X).predictive(times)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance."""
        return float(metrics.concordance(_outcomes(y), self.predict(X), weights=sample_weight))


def _options(model: Any, prefix: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for field in fields(model) if is_dataclass(model) and not isinstance(model, type) else ():
        name, value = f"{prefix}__{field.name}", getattr(model, field.name)
        found |= {name: value} | _options(value, name)
    return found


def _replaced(model: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    changes = {path[0]: _replaced(getattr(model, path[0]), path[1:], value)}
    if path[0] in ("family", "scale") and model.form == model.recipe.forms[0]:
        changes["form"] = None  # The default form follows the family.
    return replace(model, **changes)


class _Scorer:
    def __init__(self, metric: str, times: Any) -> None:
        self.metric, self.times = metric, times

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        estimator = getattr(estimator, "best_estimator_", estimator)
        while isinstance(estimator, Pipeline):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        y, ours, options = (
            _outcomes(y),
            hasattr(estimator, "predictions"),
            {"weights": sample_weight},
        )
        if self.metric in ("concordance", "uno"):
            method: Any = self.metric.replace("concordance", "harrell")
            return float(
                metrics.concordance(y, estimator.predict(X), method, tau=self.times, **options)
            )
        if not ours and self.metric != "auc":
            raise TypeError(f"{self.metric} needs the curves of a SurvivalEstimator.")
        predictions = estimator.predictions(X) if ours else estimator.predict(X)
        times = () if self.metric == "log_loss" else (self.times,)
        value = float(
            np.mean(getattr(metrics, self.metric)(y, predictions, *times, **options).value)
        )
        return value if self.metric in ("auc", "ipa") else -value

    def __repr__(self) -> str:
        return f"scorer({self.metric!r})"


def scorer(metric: str = "concordance", times: Any = None) -> Any:
    """For the `scoring` of a search. Higher is better, so losses have their sign turned.

    Args:
        metric: As in `js.validate`. A score at several times is averaged.
        times: Of the score; for a concordance, its `tau`.
    """
    if metric not in METRICS:
        raise ValueError(f"`metric` must be one of {METRICS}, got {metric!r}.")
    if times is None and metric not in ("concordance", "uno", "log_loss"):
        raise ValueError(f"{metric} needs `times`.")
    return _Scorer(metric, times)
