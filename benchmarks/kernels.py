"""CPU time of a layer's squared loss and its gradient, in float32.

The biradial layer is timed beside PyTorch and JAX, after checking that all three
give the same numbers. Then every transfer function is timed beside the biradial.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sktransfer._models.rbf.plain import start_network
from sktransfer._runtime.threads import Workers, count_threads, row_blocks
from sktransfer._training.losses import SquaredError
from sktransfer._training.objective import Data, Trainee
from sktransfer.transfer import available_transfers, get_transfer


def make_trainee(name: str, n_rows: int, n_features: int, n_units: int) -> Trainee:
    """Return a plain layer with a random readout, on random rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    data = Data(X, np.sin(X[:, :1]), np.ones(n_rows), SquaredError())
    options = {"linear": False, "frozen": False}
    network = start_network(
        [get_transfer(name)], n_units, data, X[:1].T, rng, **options
    )
    network.split(network.params)[1][:] = rng.normal(size=(n_units + 1, 1))
    params = network.params.astype(np.float32)
    return Trainee.start(
        replace(network, params=params, gains=np.ones(n_units)), data, rng
    )


def plain_loss(
    params: Any, X: Any, y: Any, n_units: int, exp: Any, sigmoid: Any
) -> Any:
    """Return a biradial network's summed loss, in either framework."""
    split = 3 * n_units * X.shape[1]
    windows, readout = params[:split].reshape(n_units, 3, -1), params[split:]
    offsets = X[:, None, :] - windows[:, 0]
    half_widths, slopes = exp(windows[:, 1]), exp(windows[:, 2])
    rise, fall = slopes * (offsets + half_widths), slopes * (half_widths - offsets)
    units = (sigmoid(rise) * sigmoid(fall)).prod(2)
    return ((units @ readout[:-1] + readout[-1] - y) ** 2).sum() / 2


def torch_gradient(trainee: Trainee, block: int) -> Callable[[], np.ndarray]:
    import torch

    torch.set_num_threads(count_threads(None))
    X, y = torch.tensor(trainee.data.X), torch.tensor(trainee.data.y[:, 0])
    params = torch.tensor(trainee.params, requires_grad=True)
    rest = (trainee.model.n_units, torch.exp, torch.sigmoid)

    def gradient() -> np.ndarray:
        params.grad = None
        for rows in row_blocks(len(X), block):
            plain_loss(params, X[rows], y[rows], *rest).backward()
        return params.grad.numpy() / len(X)

    return gradient


def jax_gradient(trainee: Trainee, block: int) -> Callable[[], np.ndarray]:
    import jax

    X, y = trainee.data.X, trainee.data.y[:, 0]
    blocks = [jax.device_put((X[rows], y[rows])) for rows in row_blocks(len(X), block)]
    params = jax.device_put(trainee.params)
    rest = (trainee.model.n_units, jax.numpy.exp, jax.nn.sigmoid)
    both = jax.jit(jax.value_and_grad(lambda p, X, y: plain_loss(p, X, y, *rest)))
    return lambda: np.asarray(sum(both(params, *rows)[1] for rows in blocks)) / len(X)


def best_seconds(function: Callable[[], Any], repeat: int) -> float:
    function()  # Compiles.
    return min(
        timeit.repeat(function, timer=time.process_time, number=1, repeat=repeat)
    )


def compare_frameworks(shape: tuple[int, int, int], workers: Workers) -> None:
    trainee = make_trainee("biradial", *shape)

    def ours() -> np.ndarray:
        return trainee.objective(trainee.params, workers)[1]

    seconds = {"sktransfer": best_seconds(ours, 30)}
    for name, make in {"PyTorch": torch_gradient, "JAX": jax_gradient}.items():
        peers = [make(trainee, block) for block in (256, 1024, 4096, shape[0])]
        np.testing.assert_allclose(peers[0](), ours(), rtol=1e-2, atol=1e-4)
        seconds[name] = min(best_seconds(peer, 4) for peer in peers)
    times = ", ".join(f"{n} {s * 1e9 / np.prod(shape):.2f}" for n, s in seconds.items())
    ratio = min(seconds["PyTorch"], seconds["JAX"]) / seconds["sktransfer"]
    print(f"{shape}: {times} ns; {ratio:.1f} times as fast as the faster peer")


def compare_transfers(shape: tuple[int, int, int], workers: Workers) -> None:
    trainees = {name: make_trainee(name, *shape) for name in available_transfers()}
    seconds = dict.fromkeys(trainees, np.inf)
    for _ in range(3):  # In turns, so that a slow spell of the machine hits them all.
        for name, t in trainees.items():
            spent = best_seconds(lambda t=t: t.objective(t.params, workers), 5)
            seconds[name] = min(seconds[name], spent)
    print(f"\nTime over the biradial's, at {shape}")
    for name, spent in seconds.items():
        print(f"{name:24} {spent / seconds['biradial']:.2f}")

    print("\nThe output function and its derivative alone, ns per value")
    activations = np.random.default_rng(0).normal(size=(64, 1024)).astype(np.float32).T
    for name in ("logistic", "softsign", "algebraic"):
        output = get_transfer(name).output
        spent = best_seconds(lambda output=output: output(activations), 500)
        print(f"{name:24} {spent * 1e9 / activations.size:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-frameworks", action="store_true")
    parser.add_argument("--first-shape", action="store_true", help="and nothing else")
    shapes = [(20_480, 16, 64), (8_192, 50, 128), (20_480, 4, 128)]
    arguments = parser.parse_args()
    shapes = shapes[:1] if arguments.first_shape else shapes
    with Workers(None) as workers:
        print("Rows, features and units; ns per row, feature and unit")
        for shape in [] if arguments.no_frameworks else shapes:
            compare_frameworks(shape, workers)
        if not arguments.first_shape:
            compare_transfers(shapes[0], workers)


if __name__ == "__main__":
    main()
