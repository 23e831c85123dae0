"""For the tests and the examples in docstrings and docs alike."""

import sys

import matplotlib
import pytest
from matplotlib import pyplot
from numba.core.dispatcher import Dispatcher

matplotlib.use("agg")


def _compile_untraced(self, signature, compile=Dispatcher.compile):
    """Compile without coverage's tracer, which slows all of Numba's Python down."""
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return compile(self, signature)
    finally:
        sys.settrace(tracer)


Dispatcher.compile = _compile_untraced


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
