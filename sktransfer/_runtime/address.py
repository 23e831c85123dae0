"""Kernels that compiled code calls by address, so that each is compiled only once."""

from functools import cached_property
from typing import Any, ClassVar

import numba
from llvmlite import ir
from numba import types

from .compile import Kernel
from .jit import entry_point, in_llvm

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


@in_llvm(call, lambda *given: types.none(*given))
def _call_pointer(builder: Any, address: Any, arguments: Any) -> Any:
    values = [builder.extract_value(arguments, k) for k in range(len(arguments.type))]
    function = ir.FunctionType(ir.IntType(8).as_pointer(), [one.type for one in values])
    return builder.call(builder.inttoptr(address, function.as_pointer()), values)
