"""The jobs. Each takes whether it is jaxsurv's turn, and says how much work one call does.

A job returns a description, the unit of its work, and a call. That returns the amount of work, an
answer and, if it compiles every time, the seconds that it ran for.
"""

import json
import sys
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.diagnostics import effective_sample_size

import jaxsurv as js
from bench.device import textbook
from bench.harness import measure
from bench.many_fits import draw
from jaxsurv.numerics.batching import on_cpu
from jaxsurv.numerics.precision import chosen_type

WEIBULL = js.Parametric(js.Weibull)


def size(cpu, accelerator):
    return cpu if on_cpu() else accelerator


def rows_on_device(key, rows, columns):
    x, y = draw(key, rows, columns)
    return x, y.time, y.event


def table(rows, columns):
    return jax.jit(rows_on_device, static_argnums=(1, 2))(jax.random.key(0), rows, columns)


def gradient(ours):
    def own(theta, x, time, event):
        params = {"intercept": theta[0], "coef": theta[1:-1], "shape:intercept": theta[-1]}
        return WEIBULL.log_likelihood(params, x, js.Surv(time, event)).sum()

    data, theta = table(rows := size(10**6, 10**7), 10), jnp.full(12, 0.1)
    slope = jax.jit(jax.grad(own if ours else textbook.log_likelihood))
    return f"{rows:,} rows x 10", "rows", lambda: (rows, np.asarray(slope(theta, *data)) / rows)


def large_fit(ours):
    def own(x, time, event):
        result = js.maximize(WEIBULL, x, js.Surv(time, event))
        return result.params["coef"], result.std_error["coef"]

    data, fit = table(rows := size(10**6, 10**7), 10), jax.jit(own if ours else textbook.fit)
    return f"{rows:,} rows x 10", "rows", lambda: (rows, np.asarray(fit(*data)[0]))


def small_fits(ours):
    count, width = size(20_000, 10**6) // (1 if ours else 10), size(100, 10_000)

    def replicate(key, scenario):
        return js.finding(js.maximize(WEIBULL, *draw(key, 500, 5)), {"coef": np.nan})

    def own():
        study = js.study(replicate, replicates=count, dtype=jnp.zeros(()).dtype, progress=False)
        return count, study.results[0]["fit"].estimate.mean(axis=0), study.seconds["run"]

    wide = jax.jit(jax.vmap(lambda key: textbook.fit(*rows_on_device(key, 500, 5))))

    def plain():
        keys = jax.random.split(jax.random.key(0), (count // width, width))
        return count, np.concatenate([wide(some)[0] for some in keys]).mean(axis=0)

    return f"{count:,} simulated, 500 x 5", "fits", own if ours else plain


def chains(ours):
    (x, time, event), count, draws = table(1000, 5), size(8, 512), 300
    plain = jax.jit(textbook.chains, static_argnums=(4, 5))

    def call():
        if ours:
            posterior = js.nuts(
                jax.random.key(0), WEIBULL, x, js.Surv(time, event), chains=count, draws=draws
            )
            coef = np.asarray(posterior.params["coef"])
        else:
            coef = np.asarray(plain(jax.random.key(0), x, time, event, count, draws))
        return effective_sample_size(coef).min(), coef.mean(axis=(0, 1))

    return f"{count} x {draws} draws, 1,000 x 5", "effective draws", call


def curves(ours):
    (x, time, event), draws = map(np.asarray, table(rows := size(1000, 10_000), 5)), 1000
    data = {f"x{j}": column for j, column in enumerate(x.T)} | {"time": time, "event": event}
    options = {"chains": 1, "draws": draws, "dtype": x.dtype, "progress": False}
    with warnings.catch_warnings(action="ignore"):
        post = js.sample("Surv(time, event) ~ .", data, WEIBULL, **options)
    params, times = jax.tree.map(lambda a: a[0], post.result.params), np.linspace(0.01, 3, 100)
    plain = jax.jit(textbook.marginal)

    def call():
        found = post.marginal().survival(times).draws if ours else plain(params, x, times)
        return draws * rows * len(times), np.asarray(found).reshape(draws, -1).mean(axis=0)

    return f"{draws:,} draws x {rows:,} rows x 100", "curve values", call


def neural(ours):
    batch_size, epochs, hidden = size(256, 4096), 10, size((64, 64), (256, 256))
    x, time, event = map(np.asarray, table(rows := 80 * batch_size, 20))
    cuts = np.quantile(time, np.linspace(0.05, 0.95, 19))
    training = js.Training(epochs, batch_size, validation=0)
    model = js.MTLR(cuts, encoder=js.MLP(hidden, "relu", 0.0), training=training)

    def own():
        trained = js.train(model, x, js.Surv(time, event), progress=False, dtype=x.dtype)
        return trained.history.iloc[-1, 0]

    train = own if ours else textbook.neural_mtlr(x, time, event, cuts, hidden, epochs, batch_size)
    return f"{rows:,} rows x 20, {epochs} epochs", "rows", lambda: (rows * epochs, train())


def timed(name, ours, dtype):
    """One row of the report."""
    dtype, device, results = chosen_type(dtype), jax.local_devices()[0], []
    jax.config.update("jax_enable_x64", dtype == np.float64)
    description, unit, call = globals()[name](ours)
    report = measure(lambda: results.append(call()) or 0, runs=1 if name == "small_fits" else None)
    work, answer, *running = results[-1]
    seconds = running[0] if running else report.time
    host = max(report.peaks) if report.peaks else None
    return {
        "size": description,
        "device": f"{jax.local_device_count()} x {device.device_kind}",
        "jax": jax.__version__,
        "precision": dtype.name,
        "compile_seconds": max(report.first - seconds, 0),
        "seconds": seconds,
        "throughput": float(work / seconds),
        "unit": f"{unit} per second",
        "peak_bytes": (device.memory_stats() or {}).get("peak_bytes_in_use", host),
        "answer": np.ravel(answer).tolist(),
    }


if __name__ == "__main__":
    arguments, path = sys.argv[1:]
    Path(path).write_text(json.dumps(timed(*json.loads(arguments))))
