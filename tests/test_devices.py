import json
import os
import socket
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsurv as js
from jaxsurv.numerics import devices
from tests.devices import answers
from tests.support import ROOT


def test_two_hosts_with_two_devices_each_give_the_answers_of_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    options = {"env": environment, "cwd": ROOT, "stdout": subprocess.PIPE, "text": True}
    hosts = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.devices", number, address, tmp_path], **options
        )
        for number in "01"
    ]
    try:
        alone = answers(False)
        printed = [host.communicate(timeout=240)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0]
    for output in printed:
        report = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
        assert report["devices"] == 4 and "different data" in report["refusal"]
        for name, wanted in alone.items():
            assert_allclose(report[name], wanted, rtol=1e-13 if name == "study" else 3e-5)
    assert_array_equal(js.load(tmp_path).results[0]["x"], report["study"])


@pytest.mark.parametrize(("megabytes", "sharded"), [(1, False), (30, True)])
def test_rows_are_sharded_when_they_would_fill_a_device(monkeypatch, megabytes, sharded):
    class Card:
        def memory_stats(self):
            return {"bytes_limit": 10**8}

    monkeypatch.setattr(devices.jax, "local_devices", lambda: [Card(), Card()])
    monkeypatch.setattr(devices.jax, "local_device_count", lambda: 2)
    assert devices.exceeds_a_device(devices.np.empty(megabytes * 10**6, "int8")) == sharded
