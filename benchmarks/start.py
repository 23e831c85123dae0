"""The CPU time of a first process that fits iris, over that of one which fits an MLP.

Each process gets an empty cache. Run this where the wheel is installed, outside the
checkout, to measure the wheel.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile

PROGRAM = """
from sklearn.datasets import load_iris
from {module} import {name}
X, y = load_iris(return_X_y=True)
{name}(random_state=0).fit(X, y).predict(X)
"""


def first_process(module: str, name: str) -> float:
    """Return the CPU seconds of a process that imports an estimator, fits and predicts."""
    command = [
        sys.executable,
        "-Wignore",
        "-c",
        PROGRAM.format(module=module, name=name),
    ]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = ["BiradialRBFClassifier", "IncNetClassifier", "RuleClassifier"]
    parser.add_argument("--models", nargs="+", default=default)
    names = parser.parse_args().models
    peer = sorted(
        first_process("sklearn.neural_network", "MLPClassifier") for _ in range(3)
    )[1]
    print(f"MLPClassifier: {peer:.1f} s")
    for name in names:
        seconds = first_process("sktransfer", name)
        print(f"{name}: {seconds:.1f} s, {seconds / peer:.1f} times the MLP's")


if __name__ == "__main__":
    main()
