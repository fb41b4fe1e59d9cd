"""A SIMD register as a numba value, with ``+``, ``-``, ``*``, ``/``, ``abs`` and ``math.sqrt``.

The inner loops of sparse coding are 10 to 100 numbers long, too short for the compiler's own
vectoriser. With padded arrays (see `padded`) these operations need no remainder loop. They are
portable LLVM, and only the register's width depends on the processor. A plain number stands for
that number in every lane.
"""

import ctypes
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import DTypeLike, NDArray

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES.split(",") else 32
_INDEX = ir.IntType(32)


@lru_cache(maxsize=1024)  # a step of a small fit asks for dozens of arrays
def _layout(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[tuple[int, ...], int]:
    """The padded shape, and its bytes."""
    size = dtype.itemsize
    pair = 2 * REGISTER_BYTES // size
    shape = (*(-(-rows // 4) * 4 for rows in shape[:-1]), -(-shape[-1] // pair) * pair)
    return shape, math.prod(shape) * size


def padded(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Aligned zeros, rounded up to pairs of registers across and to fours down."""
    shape, n_bytes = _layout(shape, np.dtype(dtype))
    memory = np.zeros(n_bytes + REGISTER_BYTES, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % REGISTER_BYTES
    return np.ndarray(shape, dtype, memory, start)


def padded_length(length: int) -> int:
    """Of a `padded` vector of float64."""
    return _layout((length,), np.dtype(float))[0][0]


def padded_copy(values: NDArray[Any], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """`values` in the corner of a `padded` array."""
    result = padded(*values.shape, dtype=dtype)
    result[tuple(map(slice, values.shape))] = values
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


def _common_type(kinds: Sequence[Any]) -> Any:
    """The register among these types, or float64 if they are all plain numbers."""
    return next((kind for kind in kinds if isinstance(kind, Register)), types.float64)


def _convert(context: Any, builder: Any, value: Any, kind: Any, goal: Any) -> Any:
    if isinstance(kind, Register) or not isinstance(goal, Register):
        return context.cast(builder, value, kind, goal)
    empty = ir.Constant(context.get_value_type(goal), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, goal.dtype), _INDEX(0))
    return _shuffle(builder, first, [0] * goal.count)


def _lanewise(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Code for ``operation(builder, *values)``, with the values converted to the result's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs, goal = zip(args, signature.args, strict=True), signature.return_type
        return operation(builder, *(_convert(context, builder, *pair, goal) for pair in pairs))

    return emit


@intrinsic
def splat(typing: Any, array: Any, number: Any) -> Any:
    """A register of the array's precision, with `number` in every lane."""
    register = Register(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _convert(context, builder, args[1], signature.args[1], register)

    return register(array, number), emit


def _select(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return _select(builder, left, right, left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return _select(builder, right, left, left, right)


@intrinsic
def if_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if left > right else otherwise``."""
    kinds = left, right, then, otherwise
    return _common_type(kinds)(*kinds), _lanewise(_select)


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    return _common_type((left, right))(left, right), _lanewise(_larger)


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    return _common_type((left, right))(left, right), _lanewise(_smaller)


def polynomial(terms: Sequence[float]) -> Any:
    """The polynomial with these terms, highest power first, of a register or a number."""

    def evaluate(builder: Any, x: Any) -> Any:
        # Estrin's scheme joins the terms in pairs, so that few operations wait for each other.
        add, multiply = _instruction("fadd"), _instruction("fmul")
        count = getattr(x.type, "count", 0)
        parts = [ir.Constant(x.type, [term] * count or term) for term in terms[::-1]]
        while len(parts) > 1:
            pairs = itertools.zip_longest(parts[::2], parts[1::2])
            parts = [a if b is None else add(builder, a, multiply(builder, b, x)) for a, b in pairs]
            x = multiply(builder, x, x)
        return parts[0]

    return intrinsic(lambda typing, x: (_common_type([x])(x), _lanewise(evaluate)))


@intrinsic
def float_bits(typing: Any, number: Any) -> Any:
    """The bits of a float64 as an integer, which grows like the number's logarithm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit


@intrinsic
def greater_bits(typing: Any, register: Any, limit: Any) -> Any:
    """An integer whose bit `i` says whether lane `i` is above `limit`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limits = _convert(context, builder, args[1], signature.args[1], register)
        bits = builder.fcmp_ordered(">", args[0], limits)
        return builder.zext(builder.bitcast(bits, ir.IntType(register.count)), ir.IntType(64))

    return types.int64(register, limit), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of an integer's lowest 1."""
    return bits(bits), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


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


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, *pair: getattr(builder, name)(*pair, flags=["contract"])


def _llvm_function(name: str) -> Callable[..., Any]:
    def call(builder: Any, value: Any) -> Any:
        kind = value.type
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, full_name), [value]
        )

    return call


def _define(symbol: Callable[..., Any], operation: Callable[..., Any], n_arguments: int) -> None:
    """Teach numba what `symbol` means where one of its arguments is a register."""

    @infer_global(symbol)
    class _Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            common = _common_type(kinds)
            fits = all(kind == common or isinstance(kind, types.Number) for kind in kinds)
            return common(*kinds) if isinstance(common, Register) and fits else None

    for kinds in itertools.product((Register, types.Number), repeat=n_arguments):
        if Register in kinds:
            lower_builtin(symbol, *kinds)(_lanewise(operation))


for _symbol, _name in (
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.isub, "fsub"),
    (operator.mul, "fmul"),
    (operator.imul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define(_symbol, _instruction(_name), 2)
_define(abs, _llvm_function("fabs"), 1)
_define(math.sqrt, _llvm_function("sqrt"), 1)

lane_max = _reduction(_larger)
lane_min = _reduction(_smaller)
lane_sum = _reduction(lambda builder, left, right: builder.fadd(left, right))
