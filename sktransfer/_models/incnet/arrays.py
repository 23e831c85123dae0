"""A stream as the kernels take it."""

from typing import Any, NamedTuple

from ..._runtime.compile import inlined
from ..._runtime.typing import Array
from .levels import LevelArrays
from .network import NetworkArrays

#: The fields of `StreamArrays`, of the network and of the levels. Numba reads plain tuples
#: three times as quickly as named ones, which matters to a call for one row.
State = tuple[tuple[Any, ...], tuple[Any, ...], tuple[Any, ...]]


class StreamArrays(NamedTuple):
    """What the kernels need of a `Stream`, its encoder and its ranges."""

    memory: Array
    targets: Array
    scores: Array
    blank: Array
    origins: Array
    scales: Array
    places: Array
    lows: Array
    highs: Array
    target_scales: Array
    running: Array
    is_classifier: bool


@inlined
def named(state: State) -> tuple[StreamArrays, Any, Any]:
    """Return the stream, the network and the levels, with their fields' names."""
    return StreamArrays(*state[0]), NetworkArrays(*state[1]), LevelArrays(*state[2])
