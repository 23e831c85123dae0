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


class AddressedKernel(Kernel):
    """A kernel whose float32 loop another kernel can `call` by its address.

    A subclass lists Numba's `types` of the arguments. A loop may take only the first few.
    """

    types: ClassVar[tuple[Any, ...]]
    _has_address = True

    @cached_property
    def address(self) -> int:
        """Where the float32 loop lies in this process."""
        is_off = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
        arguments = self.types[: self.loop.__code__.co_argcount]
        address = id(self) if is_off else entry_point(self._compiled, arguments)
        _BY_ADDRESS[address] = self
        return address


def call(address: int, arguments: tuple[Any, ...]) -> None:
    """Call the kernel at an address. The arguments must be exactly of its `types`."""
    _BY_ADDRESS[address](*arguments)


@in_llvm(call, lambda *given: types.none(*given))
def _call_pointer(builder: Any, address: Any, arguments: Any) -> Any:
    values = [builder.extract_value(arguments, k) for k in range(len(arguments.type))]
    function = ir.FunctionType(ir.IntType(8).as_pointer(), [one.type for one in values])
    return builder.call(builder.inttoptr(address, function.as_pointer()), values)
