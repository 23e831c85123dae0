"""Kernels that compiled code calls by address, so that each is compiled only once."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compile import Kernel
from .jit import compiles_as, entry_point

VECTOR, MATRIX = types.float32[::1], types.float32[:, ::1]
_BY_ADDRESS: dict[int, Kernel] = {}


class AddressedKernel(Kernel, types.WrapperAddressProtocol):
    """A kernel whose float32 loop can be another's argument, or be passed to `call`.

    A subclass lists Numba's `types` of the arguments. A loop may take only the first few.
    """

    types: ClassVar[tuple[Any, ...]]
    _has_address = True

    @cached_property
    def _entry_point(self) -> tuple[int, Any]:
        return entry_point(self._compiled, self.types[: self.loop.__code__.co_argcount])

    def __wrapper_address__(self) -> int:
        is_off = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
        address = id(self) if is_off else self._entry_point[0]
        _BY_ADDRESS[address] = self
        return address

    def signature(self) -> Any:
        """Return the types of the float32 loop, for Numba."""
        return self._entry_point[1]


def call(address: int, arguments: tuple[Any, ...]) -> None:
    """Call the kernel at an address. The arguments must be exactly of its `types`."""
    _BY_ADDRESS[address](*arguments)


@intrinsic
def _call_pointer(
    _: Any, address: Any, arguments: Any
) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[1], k) for k in range(len(arguments))]
        result = context.get_value_type(types.none)
        function = ir.FunctionType(result, [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.none(address, arguments), generate


@compiles_as(call)
def _compiled_call(address, arguments):  # type: ignore[no-untyped-def]
    return lambda address, arguments: _call_pointer(address, arguments)
