"""Tests run in JAX's default float32 mode, as users' programs do, unless they ask for `x64`."""

import os
from pathlib import Path

import jax
import matplotlib
import pytest

matplotlib.use("Agg")

# Nearly all of the suite's time is compiling, which these flags halve. XLA_FLAGS="" turns them off.
_QUICK = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
_OLDER_EMITTERS = " --xla_cpu_use_fusion_emitters=false" * (jax.__version_info__ < (0, 11))
os.environ.setdefault("XLA_FLAGS", _QUICK + _OLDER_EMITTERS)


@pytest.fixture(autouse=True, scope="module")
def bounded_code():
    """Each compiled kernel maps pages of its own, and Linux allows a process 65,530 mappings."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that grows by one whenever XLA compiles a program."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
