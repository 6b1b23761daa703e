"""The elementwise mathematical functions: for each, its typing rule and then its instructions.

A float keeps its type, and any other number is computed in float64. A function of bare numbers is a bare number, so
that x / sqrt(2) has the type of x.
"""

from typing import Any

import numpy as np

from seqtool.compute.interpreter import result_of
from seqtool.data.types import limits
from seqtool.errors import UsageError
from seqtool.expression import times
from seqtool.expression import typing as rules
from seqtool.expression.code import Check
from seqtool.expression.numbers import Numbers, TypedRegister
from seqtool.expression.tree import BOOL, FLOAT64, INT64, Node

# The highest power of ten that float64 holds exactly.
MAX_DIGITS = 22


def real_function(name: str, *args: Node) -> Node:
    """Type a function of kernels/common/maths."""
    dtype: np.dtype[Any] = FLOAT64
    if any(arg.dtype.kind == "f" for arg in args):
        dtype = args[0].dtype if len(args) == 1 else rules.common_type(*args)
    numbers = [arg.number for arg in args if arg.number is not None]
    number = _of_bare_numbers(f"{name.capitalize()}64", *numbers) if len(numbers) == len(args) else None
    return Node(name, dtype, *(rules.cast(arg, dtype) for arg in args), number=number)


def lower_real_function(numbers: Numbers, node: Node, *operands: TypedRegister) -> int:
    operation = node.op.capitalize() + ("64" if node.dtype == FLOAT64 else "32")
    result = numbers.code(operation, *(operand.register for operand in operands))
    return numbers.rounded(result, node.dtype) if node.dtype.itemsize == 2 else result


def power(base: Node, exponent: Node) -> Node:
    """Type `**`. Of two integers it is an integer, unless the exponent is a bare negative number."""
    if "f" in (base.dtype.kind, exponent.dtype.kind) or (exponent.number or 0) < 0:
        return real_function("power", base, exponent)
    if base.number is not None and exponent.number is not None:
        if abs(base.number) > 1 and exponent.number > 64:
            hint = f"For a float, write {base.number}.0 ** {exponent.number}."
            raise UsageError(f"{base.number} ** {exponent.number} does not fit 64 bits", hint=hint)
        number = base.number**exponent.number
        if base.op == exponent.op == "literal":
            return rules.literal(number)
        dtype = rules.literal(number).dtype
        # An even power of a negative base may need uint64.
        base = rules.sign_operation("abs", base) if dtype.kind == "u" else base
        return Node("whole power", dtype, rules.cast(base, dtype), rules.cast(exponent, dtype), number=number)
    dtype = rules.common_type(base, exponent)
    dtype = INT64 if dtype == BOOL else dtype
    return Node("whole power", dtype, rules.cast(base, dtype), rules.cast(exponent, dtype))


def lower_whole_power(numbers: Numbers, node: Node, base: TypedRegister, exponent: TypedRegister) -> int:
    code, is_signed = numbers.code, node.dtype.kind == "i"
    hint = "Compute with floats, as in float64(x) ** y."
    is_below_zero = code("Less", base.register, code.false) if is_signed else code.false
    if is_signed:
        fraction = Check("{} ** {} is an integer to a negative power", hint, (base, exponent))
        numbers.refuse(code("Less", exponent.register, code.false), fraction)

    def negated_if(condition: int, register: int) -> int:
        return code("Choose", condition, code("Subtract", code.false, register), register)

    size = code("PowerU", negated_if(is_below_zero, base.register), exponent.register)
    is_negative = code("And", is_below_zero, code("ModuloU", exponent.register, code.constant(2)))
    largest = code("Add", code.constant(limits(node.dtype)[1]), is_negative)
    wrong = code("Or", code("And", code("Not", size), base.register), code("LessU", largest, size))
    numbers.refuse(wrong, Check(f"{{}} ** {{}} does not fit {node.dtype}", hint, (base, exponent)))
    return negated_if(is_negative, size)


def rounding(name: str, node: Node, digits: int = 0) -> Node:
    """Type floor(), ceil() or round(), which leave what is no float as it is."""
    if not 0 <= digits <= MAX_DIGITS:
        hint = "For hundreds, write round(x / 100) * 100."
        raise UsageError(f"round() keeps 0 to {MAX_DIGITS} digits after the point, not {digits}", hint=hint)
    if node.dtype.kind != "f":
        return node
    number = None
    if node.number is not None:
        scaled = node.number * 10.0**digits
        number = (
            _of_bare_numbers(f"{name.capitalize()}F", scaled) / 10.0**digits if abs(scaled) < 2**52 else node.number
        )
    return Node(name, node.dtype, node, value=digits, number=number)


def lower_rounding(numbers: Numbers, node: Node, number: TypedRegister) -> int:
    code, operation = numbers.code, f"{node.op.capitalize()}F"
    if node.value == 0:
        return code(operation, number.register)
    scale = code.constant(10.0**node.value)
    scaled = code("MultiplyF", number.register, scale)
    rounded = numbers.rounded(code("DivideF", code(operation, scaled), scale), node.dtype)
    has_fraction = code("LessF", code("AbsoluteF", scaled), code.constant(2.0**52))
    return code("Choose", has_fraction, rounded, number.register)


def sign(node: Node) -> Node:
    dtype = INT64 if node.dtype == BOOL else node.dtype
    number = None if node.number is None else np.sign(node.dtype.type(node.number)).item()
    return Node("sign", dtype if number is None else rules.literal(number).dtype, node, number=number)


def lower_sign_of(numbers: Numbers, node: Node, number: TypedRegister) -> int:
    code, zero = numbers.code, TypedRegister(numbers.code.false, number.dtype)
    is_above, is_below = numbers.comparison(">", number, zero), numbers.comparison("<", number, zero)
    if node.dtype.kind != "f":
        return code("Subtract", is_above, is_below)
    zero_or_nan = code("AbsoluteF", number.register)
    return code("Choose", is_above, code.constant(1.0), code("Choose", is_below, code.constant(-1.0), zero_or_nan))


def lower_is_nan(numbers: Numbers, _: Node, number: TypedRegister) -> int:
    return numbers.comparison("!=", number, number) if number.dtype.kind == "f" else numbers.code.false


def lower_is_finite(numbers: Numbers, _: Node, number: TypedRegister) -> int:
    code = numbers.code
    return (
        code("LessF", code("AbsoluteF", number.register), code.constant(np.inf))
        if number.dtype.kind == "f"
        else code.true
    )


def extreme(name: str, left: Node, right: Node) -> Node:
    """Type minimum() or maximum()."""

    def of_counts(first: Node, second: Node) -> Node:
        dtype, number = rules.common_type(first, second), None
        if first.number is not None and second.number is not None:
            both = first.number, second.number
            of_integers = min(both) if name == "minimum" else max(both)
            number = _of_bare_numbers(f"{name.capitalize()}F", *both) if dtype.kind == "f" else of_integers
        return Node(name, dtype, rules.cast(first, dtype), rules.cast(second, dtype), number=number)

    return times.either(of_counts, left, right)


def lower_extreme(numbers: Numbers, node: Node, left: TypedRegister, right: TypedRegister) -> int:
    if node.dtype.kind == "f":
        return numbers.code(f"{node.op.capitalize()}F", left.register, right.register)
    takes_left = numbers.comparison("<" if node.op == "minimum" else ">", left, right)
    return numbers.code("Choose", takes_left, left.register, right.register)


def clip(node: Node, low: Node, high: Node) -> Node:
    """Type clip(). As in NumPy, a bound that is written None is no bound."""
    for name, bound in (("maximum", low), ("minimum", high)):
        if not (bound.op == "literal" and bound.value is None):
            node = extreme(name, node, bound)
    return node


def _of_bare_numbers(operation: str, *numbers: float) -> float:
    words = np.array([*numbers, 0, 0][:3], np.float64).view(np.int64).tolist()
    return float(np.int64(result_of(operation, tuple(words))).view(np.float64))
