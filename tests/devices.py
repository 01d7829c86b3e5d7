"""Prints what `test_devices.py` compares. With arguments, it is one of two processes."""

import json
import sys
import warnings

import jax
import numpy as np

import jaxsurv as js
from tests.support import WEIBULL, flat, simulate
from tests.trials import run


def answers(shard_rows, **options):
    x, time, event = simulate(rows=25_001, columns=3)
    y, found = js.Surv(time, event), {}
    with warnings.catch_warnings(action="ignore", category=js.JaxsurvWarning):
        found["study"] = run({"n": 6, "mean": 0.5}, 1001, **options).results[0]["x"]
    with js.across_hosts():
        for model in (WEIBULL, js.Cox()):
            fit = js.maximize(model, x, y, shard_rows=shard_rows)
            found[str(model)] = flat((fit.params, fit.std_error))
        draws = js.nuts(jax.random.key(0), WEIBULL, x[:64], y[:64], chains=3, warmup=0, draws=5)
        found["chains"] = draws.params["coef"]
        curves = js.batched(lambda p: WEIBULL.distribution(p, x[:2]).survival(5.0))
        found["draws"] = curves(jax.tree.map(lambda a: a[0], draws.params))
    return {name: np.asarray(value).tolist() for name, value in found.items()}


if __name__ == "__main__":
    number, address, folder = sys.argv[1:]
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(number),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    report = answers(True, checkpoint=folder, chunk_size=300) | {"devices": jax.device_count()}
    try:
        with js.across_hosts():
            js.batched(abs)(np.full(4, int(number)))
    except ValueError as error:
        report["refusal"] = str(error)
    print("\n" + json.dumps(report))
