"""For the tests and the examples in docstrings and docs alike."""

import gc
import os

import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    # There is a worker for each core, so more threads would only wait for each other.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would scan all the imported libraries again.


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
