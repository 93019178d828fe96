"""Eight float32 numbers as one value, for use in compiled loops.

Left to itself, the compiler vectorises only loops much longer than a row of classes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 8
VECTOR = ir.VectorType(ir.FloatType(), LANES)
FAST = ["fast"]


class _Lanes(types.Type):
    """The type of such a value."""


lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), VECTOR.as_pointer())


@intrinsic
def zeros(typing: Any) -> Any:
    """Eight zeros."""
    return lanes(), lambda *_: VECTOR(None)


@intrinsic
def load(typing: Any, array: Any, i: Any) -> Any:
    """``array.flat[i:i + LANES]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return lanes(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, i: Any, values: Any) -> Any:
    """``array.flat[i:i + LANES] = values``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def add_multiple(typing: Any, total: Any, factor: Any, values: Any) -> Any:
    """``total + factor * values``, the factor being one number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = VECTOR(None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, args[1], ir.IntType(32)(lane))
        return builder.fadd(args[0], builder.fmul(factors, args[2], flags=FAST), flags=FAST)

    return lanes(lanes, types.float32, lanes), generate


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """``max(a, b)`` of two numbers, in the form that the compiler can vectorise."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args, flags=FAST), *args, flags=FAST)

    return types.float32(types.float32, types.float32), generate
