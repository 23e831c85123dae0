"""Type aliases shared across the package."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: A forward pass: its outputs, and the function that maps weights on those outputs
#: to the gradient of their weighted sum in the parameters.
Pass: TypeAlias = tuple[Array, Callable[[Array], Array]]
