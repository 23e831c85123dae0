"""What only a process of its own can show: caps, signals, and the cache on disk."""

import os
import signal
import subprocess
import sys

import pytest

posix_only = pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux's limits and signals"
)

SMALL_FIT = """
import sktransfer
options = {"solver": "adam", "max_iter": 1, "alpha": 1, "random_state": 0}
model = sktransfer.BiradialRBFRegressor("softsign", **options)
print(model.fit([[0], [1]], [0, 1]).predict([[1]]))
"""


def start(script, **environment):
    return subprocess.Popen(
        [sys.executable, "-u", "-c", script],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(process):
    with process:
        printed = process.communicate()[0]
    assert process.returncode == 0
    return printed


def test_processes_compile_at_once_into_an_empty_cache_and_only_what_they_use(tmp_path):
    finish(start("import sktransfer.plot", NUMBA_CACHE_DIR=str(tmp_path)))
    assert not list(tmp_path.rglob("*.nbi"))
    racing = [start(SMALL_FIT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    printed = set(map(finish, racing))
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    assert printed == {finish(start(SMALL_FIT, NUMBA_CACHE_DIR=str(tmp_path)))}
    assert written == {
        path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")
    }
    modules = {path.name.split(".")[0] for path in written}
    assert not modules & {"_per_feature", "nested", "oblique", "sparse", "ridges"}
    assert all("softsign" in path.name for path in written if ".apply" in path.name)


KERNEL = """
import numpy as np
from sktransfer.transfer import Softsign
print(Softsign().forward(np.array([[1.0, 0]]), np.array([[3.0]]))[0])
"""


def test_a_damaged_cache_is_replaced(tmp_path):
    for damaged in ("none", "*.nbc", "*.nbi"):
        for path in tmp_path.rglob(damaged):
            path.write_bytes(path.read_bytes()[:50])
        assert finish(start(KERNEL, NUMBA_CACHE_DIR=str(tmp_path))) == "[[0.75]]\n"
        assert min(path.stat().st_size for path in tmp_path.rglob("*.nb?")) > 50


@posix_only
def test_a_full_disk_costs_only_the_cache(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert finish(start(limit + KERNEL, **environment)) == "[[0.75]]\n"
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    # A file in the way stops even root, whom permissions would not.
    (tmp_path / "file").touch()
    environment = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    assert finish(start(KERNEL, **environment)) == "[[0.75]]\n"


@posix_only
def test_requests_too_large_are_refused_under_a_memory_cap():
    script = """
import resource, numpy as np, sktransfer as st
X = np.random.default_rng(0).normal(size=(60, 3000))
y = X.sum(axis=1) > 0  # No few columns stand out, so none is screened away.
st.BiradialRBFRegressor(n_units=2, max_iter=1, n_jobs=1).fit(X[:, :2], y)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
for model in [
    st.BiradialRBFClassifier("mahalanobis"),
    st.BiradialRBFRegressor(solver="least_squares"),
    st.IncNetRegressor("mahalanobis", solver="fast_ekf"),
    st.IncNetClassifier(solver="ekf"),
    st.TAMLPRegressor(n_units=10**6),
    st.RuleClassifier(st.BiradialRBFClassifier("mahalanobis")),
]:
    try:
        model.fit(X, y)
    except ValueError as error:
        print(error)
"""
    options = ["n_units", "solver", "max_units", "max_units", "n_units", "n_units"]
    for option, message in zip(
        options, finish(start(script)).splitlines(), strict=True
    ):
        assert "limit" in message
        assert option in message


@posix_only
def test_ctrl_c_stops_fits_that_would_take_days():
    script = """
import signal, numpy as np, sktransfer as st
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(2000, 3))
for kind in (st.BiradialRBFClassifier, st.IncNetRegressor, st.TAMLPRegressor, st.FSMClassifier):
    model = kind(max_iter=10**8, verbose=1)
    try:
        model.fit(X, X[:, 0] > 0)
    except KeyboardInterrupt:
        print("\\nstopped", hasattr(model, "n_features_in_"))
"""
    stops = []
    with start(script) as process:
        for line in process.stdout:
            if line.startswith("training: step 2 "):
                process.send_signal(signal.SIGINT)
            if line.startswith("stopped"):
                stops.append(line)
    assert stops == ["stopped False\n"] * 4
