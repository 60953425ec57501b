"""A SIMD vector type for Numba, with one subject in each lane.

Arithmetic on it is vectorised by construction, where a loop over subjects would depend on the
compiler's cost model. Sixteen float32 lanes fill two AVX2 registers, so each operation is issued
twice on independent data, which hides the latency of the long chain inside one mean.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

Vector = Any
"""``LANES`` floats."""
Pointer = Any
"""The address of consecutive vectors."""


class _VectorType(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Give vectors a binary operator, between two of them or with a scalar on either side."""

    @type_callable(operation)
    def infer(_: Any) -> Callable[[Any, Any], Any]:
        return lambda a, b: next((side for side in (a, b) if isinstance(side, _VectorType)), None)

    @lower_builtin(operation, _VectorType, _VectorType)
    @lower_builtin(operation, _VectorType, types.Number)
    @lower_builtin(operation, types.Number, _VectorType)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = signature.return_type

        def spread(value: Any, kind: Any) -> Any:
            if kind == result:
                return value
            empty = ir.Constant(context.get_value_type(result), ir.Undefined)
            first = builder.insert_element(
                empty, context.cast(builder, value, kind, result.dtype), cgutils.int32_t(0)
            )
            return builder.shuffle_vector(
                first, empty, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None)
            )

        return getattr(builder, instruction)(*map(spread, arguments, signature.args), flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        name = f"llvm.sqrt.v{LANES}f{x.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return x(x), generate


@intrinsic
def where_positive(_: Any, condition: Any, x: Any) -> Any:
    """``x`` in the lanes where ``condition`` is positive, and zero in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = ir.Constant(arguments[0].type, None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zero), arguments[1], zero)

    return x(condition, x), generate


@intrinsic
def address(_: Any, array: Any) -> Any:
    """The start of a C-contiguous array whose last axis is the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return types.CPointer(_VectorType(array.dtype))(array), generate


@intrinsic
def at(_: Any, pointer: Any, index: Any) -> Any:
    """The address ``index`` vectors further on."""
    return pointer(pointer, types.intp), lambda _, builder, __, arguments: builder.gep(
        arguments[0], arguments[1:]
    )


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.gep(arguments[0], [arguments[1]]), align=4)

    return pointer.dtype(pointer, types.intp), generate


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], builder.gep(arguments[0], [arguments[1]]), align=4)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, value), generate


@intrinsic
def align_stack(_: Any) -> Any:
    """Put the calling routine's frame on a cache line. Otherwise half its spilled vectors straddle two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.alignstack = 64
        return context.get_dummy_value()

    return types.none(), generate
