"""The check that holds the compiled steps to those that Python takes."""

import numpy as np
from numpy.testing import assert_allclose

from sktransfer._models.rbf.steps import CompiledRun
from sktransfer._runtime.progress import quiet
from sktransfer._runtime.threads import Workers
from sktransfer._training.adam import Run, adam
from sktransfer._training.objective import Trainee


def assert_same_steps(network, data):
    results = []
    for run_type in (Run, CompiledRun):
        trainee = Trainee.start(network, data, np.random.default_rng(0), 0.5)
        with Workers(1) as workers:
            curve = adam([trainee], 2, workers, quiet, 0.2, run_type)
        results.append(np.r_[curve, trainee.params])
    assert abs(results[0][2:] - network.params).max() > 0.05
    assert_allclose(*results, atol=2e-3)
