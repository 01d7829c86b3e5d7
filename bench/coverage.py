"""How often the 95% intervals of partly conditional models cover the truth.

Visits are at times 0 to 5. The marker is a subject's level plus noise, and the hazard follows the
level and a treatment, so that both models are only approximations, as they are in practice. The
truth is what each estimates in a cohort of a million subjects.
"""

import warnings

import numpy as np
import pandas as pd

import jaxsurv as js

FORMULA, SUBJECTS, HORIZON = "Surv(time, event) ~ day + treated + marker", 400, 3
PATIENT = {"day": 2, "treated": 0, "marker": 0.5}
_LOWEST, _HIGHEST = 0.93, 0.97


def simulate(seed, subjects):
    rng = np.random.default_rng(seed)
    level, treated = rng.normal(size=(subjects, 1)), rng.integers(2, size=(subjects, 1))
    life = 8 * rng.weibull(1.3, level.shape) * np.exp(0.4 * treated - 0.5 * level)
    censoring = rng.uniform(2, 20, level.shape)
    marker = level + 0.5 * rng.normal(size=(subjects, 6))
    columns = {"id": np.arange(subjects)[:, None], "day": np.arange(6), "treated": treated}
    columns |= {"marker": marker, "time": np.minimum(life, censoring), "event": life <= censoring}
    values = map(np.ravel, np.broadcast_arrays(*columns.values()))
    return pd.DataFrame(dict(zip(columns, values, strict=True))).query("day < time")


def intervals(fit):
    """Estimates and limits of the coefficients, and of one patient's risk."""
    table, risk = fit.summary().loc[list(PATIENT)], fit.predict(PATIENT).risk(HORIZON)
    coefficients = [fit.coef[list(PATIENT)], table.conf_low, table.conf_high]
    return np.hstack([coefficients, [risk.value, *risk.interval()]])


def main(output, cohorts):
    print(f"\nCoverage of 95% intervals in {cohorts} cohorts of {SUBJECTS} subjects")
    print(f"  {'':<26}" + "".join(f"{name:>10}" for name in (*PATIENT, "risk")))
    for name, inner in {"Cox": js.Cox(), "Logistic": js.Logistic(HORIZON)}.items():
        model, found = js.PartlyConditional(inner, id="id", time="day"), {}
        truth = intervals(js.fit(FORMULA, simulate(cohorts, 10**6), model))[0]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", js.JaxsurvWarning)
            for seed in range(cohorts):
                data = simulate(seed, SUBJECTS)
                fit = js.fit(FORMULA, data, model)
                post = js.sample(FORMULA, data, model, seed=seed, progress=False)
                errors = np.sqrt(np.diag(fit.model_covariance))[-3:]
                naive = intervals(fit)[0] + np.outer([0, -1.96, 1.96], [*errors, np.nan])
                for kind, each in {
                    "fit": intervals(fit),
                    "posterior": intervals(post),
                    "unclustered": naive,
                }.items():
                    found.setdefault(kind, []).append(each)
        for kind, each in found.items():
            _, low, high = np.swapaxes(each, 0, 1)
            rates = ((low <= truth) & (truth <= high)).mean(axis=0)[~np.isnan(low[0])]
            met = np.all((rates >= _LOWEST) & (rates <= _HIGHEST))
            verdict = "" if kind == "unclustered" else "  met" if met else "  MISSED"
            print(f"  {f'{name}, {kind}':<26}" + "".join(f"{r:>10.1%}" for r in rates) + verdict)
        print(f"  {len(caught)} warnings", flush=True)
