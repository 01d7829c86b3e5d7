"""A linear MTLR with a fixed penalty. An answer is the weights on the standardised features."""

import numpy as np

from bench.harness import interleave, measure, run
from bench.weibull_fit import simulate, table

ROWS, COLUMNS, CUTS, L2 = 10_000, 10, 30, 1.0


def cuts_of(time, count):
    return np.quantile(time, np.linspace(0, 1, count + 2)[1:-1])


def from_arrays(rows, columns, count, l2, runs=None):
    import jaxsurv as js

    x, time, event = simulate(rows, columns)
    model = js.MTLR(cuts_of(time, count), l2)

    def call():
        result = js.maximize(model, x, js.Surv(time, event))
        return result.params["weights"] * result.scale

    return measure(call, runs)


def from_formula(rows, columns, count, l2):
    from jaxsurv import MTLR, fit

    data, _ = table(rows, columns)
    model = MTLR(cuts_of(data.time, count), l2)
    return measure(lambda: fit("Surv(time, event) ~ .", data, model).weights(True).value.T)


def with_scipy(rows, columns, count, l2):
    """Vectorised, with an analytic gradient, and stopping at SciPy's default tolerance."""
    from scipy.optimize import minimize

    x, time, event = simulate(rows, columns)
    cuts = cuts_of(time, count)

    def call():
        z = np.column_stack([np.ones(rows), (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)])
        own, k = np.searchsorted(cuts, time, "right")[:, None], np.arange(count + 1)
        allowed = (k == own) | ((k > own) & (event[:, None] == 0))
        later = np.triu(np.ones((count + 1, count)))

        def objective(flat):
            coef = flat.reshape(count, -1)
            logits = z @ (later @ coef).T
            mass = np.exp(logits - logits.max(axis=1, keepdims=True))
            possible = mass * allowed
            top, bottom = possible.sum(axis=1, keepdims=True), mass.sum(axis=1, keepdims=True)
            slope = later.T @ ((mass / bottom - possible / top).T @ z) / rows
            slope[:, 1:] += l2 * coef[:, 1:]
            return l2 / 2 * np.sum(coef[:, 1:] ** 2) - np.log(top / bottom).mean(), slope.ravel()

        found = minimize(objective, np.zeros(count * (columns + 1)), jac=True, method="L-BFGS-B")
        return found.x.reshape(count, -1)[:, 1:]

    return measure(call)


def main(output, many_rows):
    output.heading(f"Linear MTLR, {ROWS:,} rows x {COLUMNS}, {CUTS} cuts, l2 = {L2:g}")
    contenders = {"jaxsurv, arrays": from_arrays, "jaxsurv, formula": from_formula}
    contenders["NumPy + SciPy L-BFGS"] = with_scipy
    arrays, formula, peer = reports = interleave(contenders.values(), ROWS, COLUMNS, CUTS, L2)
    for name, report in zip(contenders, reports, strict=True):
        gap = np.abs(report.answer - arrays.answer).max()
        output.row(name, report, output.agreement(name, gap, 2e-3, "in a weight"))
    output.target("arrays against SciPy", peer.time / arrays.time, 10)
    output.target("formula against SciPy", peer.time / formula.time, 10)
    output.row("jaxsurv, l2 chosen", run(from_arrays, ROWS, COLUMNS, CUTS, None))
    output.heading(
        f"Linear MTLR, {many_rows:,} rows x {COLUMNS}, 100 cuts (target: under 2,000 MB)"
    )
    output.row("jaxsurv, l2 = 1", run(from_arrays, many_rows, COLUMNS, 100, L2, 1))
    output.row("jaxsurv, l2 chosen", run(from_arrays, many_rows, COLUMNS, 100, None, 1))
