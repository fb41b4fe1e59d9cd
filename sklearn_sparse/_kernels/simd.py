"""A SIMD register as a numba value, with ``+``, ``-``, ``*`` and ``/``.

The inner loops of sparse coding are 10 to 100 numbers long, too short for the compiler's own
vectoriser. With padded arrays (see `padded`) these operations need no remainder loop. They are
portable LLVM, and only the register's width depends on the processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

REGISTER_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
_INDEX = ir.IntType(32)


def padded(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Aligned zeros, rounded up to pairs of registers across and to fours down."""
    size = np.dtype(dtype).itemsize
    pair = 2 * REGISTER_BYTES // size
    shape = (*(-(-rows // 4) * 4 for rows in shape[:-1]), -(-shape[-1] // pair) * pair)
    length = math.prod(shape)
    memory = np.zeros(length + pair, dtype)
    start = -memory.__array_interface__["data"][0] % REGISTER_BYTES // size
    return memory[start : start + length].reshape(shape)


def padded_copy(values: NDArray[Any], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """`values` in the corner of a `padded` array."""
    result = padded(*values.shape, dtype=dtype)
    result[tuple(slice(length) for length in values.shape)] = values
    return result


class Register(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = 8 * REGISTER_BYTES // dtype.bitwidth
        super().__init__(name=f"Register({dtype})")


@register_model(Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, register: Register) -> None:
        element = manager.lookup(register.dtype).get_value_type()
        super().__init__(manager, register, ir.VectorType(element, register.count))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of the register that starts at ``args[0][args[1]]``."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True))
    else:
        parts = [(args[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    array = context.make_array(array_type)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(Register(array_type.dtype)).as_pointer())


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(value, value, mask)


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of the array's numbers fill a register."""
    count = Register(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The register that starts at ``array[index]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return Register(array.dtype)(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a register, starting at ``array[index]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, index, Register(array.dtype)), emit


@intrinsic
def splat(typing: Any, array: Any, number: Any) -> Any:
    """A register of the array's precision, with `number` in every lane."""
    register = Register(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[1], signature.args[1], register.dtype)
        empty = ir.Constant(context.get_value_type(register), ir.Undefined)
        first = builder.insert_element(empty, value, _INDEX(0))
        return _shuffle(builder, first, [0] * register.count)

    return register(array, number), emit


@intrinsic
def if_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if left > right else otherwise``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[2], args[3])

    return then(left, right, then, otherwise), emit


@intrinsic
def float_bits(typing: Any, number: Any) -> Any:
    """The bits of a float64 as an integer, which grows like the number's logarithm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit


def _elementwise(operation: Callable[..., Any]) -> Any:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda context, builder, _, args: operation(builder, *args)

    return apply


def _reduction(operation: Callable[..., Any]) -> Any:
    @intrinsic
    def apply(typing: Any, register: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, count = args[0], register.count
            while count > 1:
                count //= 2
                low = _shuffle(builder, value, list(range(count)))
                high = _shuffle(builder, value, list(range(count, 2 * count)))
                value = operation(builder, low, high)
            return builder.extract_element(value, _INDEX(0))

        return register.dtype(register), emit

    return apply


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _elementwise(
        lambda builder, *pair: getattr(builder, instruction)(*pair, flags=["contract"])
    )

    @overload(symbol)
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, Register) and left == right else None


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


for _symbol, _instruction in (
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.isub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define(_symbol, _instruction)

maximum = _elementwise(_larger)
lane_max = _reduction(_larger)
lane_sum = _reduction(lambda builder, left, right: builder.fadd(left, right))
