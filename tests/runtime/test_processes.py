"""What only a process of its own can show: caps and signals."""

import os
import signal
import subprocess
import sys

import pytest

posix_only = pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux's limits and signals"
)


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
import resource, signal, numpy as np, sktransfer as st
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))  # Fail, should a fit never report.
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
