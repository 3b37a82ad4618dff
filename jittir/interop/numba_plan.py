"""The plan for a call from numba: a small LLVM function that numba links in and inlines at the call.

The plan's emitter writes LLVM as text, which cannot be mixed into a function that numba is building.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numba.core import cgutils

from jittir.calling.plan import SizePlan, overlap_checks
from jittir.codegen import llvm
from jittir.codegen.builder import Builder
from jittir.codegen.formulas import FormulaEmitter, FormulaError
from jittir.codegen.ssa import POINTER, Value
from jittir.codegen.target import resolve_target
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import BOOL, INT64, DType
from jittir.ir.func import PrimFunc, declared_dtype
from jittir.ir.logic import FALSE, all_of
from jittir.runtime.cache.key import digest

WORD = cgutils.intp_t


def emit_plan(
    context: Any,
    builder: Any,
    func: PrimFunc,
    scalars: Mapping[int, Any],
    arrays: Mapping[int, tuple[Any, Any]],
) -> tuple[Any, Any, list[Any], dict[int, list[Any]]]:
    """Takes numba's values by position, each array with its type. The other parameters are to be allocated.

    Gives whether the sizes are valid, whether the arrays lie as the machine code needs them, the sizes, and
    the shapes to allocate.
    """
    own, results = Builder(), []
    formulas, arguments = FormulaEmitter(own, resolve_target()), {}

    def parameter(argument: Any, dtype: DType = INT64) -> Value:
        register = own.register(dtype)
        arguments[register] = argument
        return register

    known, geometries, outputs, lies_as_declared = {}, [], {}, []
    for k, param in enumerate(func.params):
        if not isinstance(param, Buffer):
            dtype = declared_dtype(param)
            passed = parameter(scalars[k], DType("uint", 8) if dtype == BOOL else dtype)
            known[param] = formulas.bind(param, passed)
        elif k in arrays:
            array, typed = arrays[k]
            shape = [*map(parameter, cgutils.unpack_tuple(builder, array.shape))]
            needs_strides = param.strides or typed.layout != "C"
            strides = [*map(parameter, cgutils.unpack_tuple(builder, array.strides))] if needs_strides else []
            geometry = formulas.geometry(param, shape, strides, parameter(builder.ptrtoint(array.data, WORD)))
            if not param.strides:
                lies_as_declared.append(geometry.is_contiguous)
            geometries.append(geometry if param.strides else geometry._replace(strides=()))
        else:
            outputs[k] = param

    plan = SizePlan(known)
    plan.add(geometries)
    plan.finish()
    try:
        formulas.define(plan.formulas)
        shapes = {k: [*map(formulas.value, buffer.shape)] for k, buffer in outputs.items()}
        # Only Python checks the strides that an allocated output declares.
        fit = [
            FALSE if b.strides else formulas.geometry(b, shapes[k]).is_addressable for k, b in outputs.items()
        ]
        disjoint = [condition for _, condition in overlap_checks(geometries, func.body.writes)]
        results = [
            *map(formulas.value, func.sizes),
            *[extent for shape in shapes.values() for extent in shape],
        ]
        results += [
            formulas.holds(all_of(plan.conditions + fit)),
            formulas.unchecked(all_of(lies_as_declared + disjoint)),
        ]
    except FormulaError:
        results = [own.constant(INT64, 0)] * (
            len(func.sizes) + sum(len(b.shape) for b in outputs.values()) + 2
        )

    *numbers, is_valid, is_direct = _link_and_call(context, builder, own, arguments, results)
    remaining = iter(numbers)
    sizes = [next(remaining) for _ in func.sizes]
    extents = {k: [next(remaining) for _ in buffer.shape] for k, buffer in outputs.items()}
    return cgutils.is_not_null(builder, is_valid), cgutils.is_not_null(builder, is_direct), sizes, extents


def _link_and_call(
    context: Any, builder: Any, own: Builder, arguments: Mapping[Value, Any], results: list[Value]
) -> list[Any]:
    """Make a function of the code in `own`, and call it on numba's value for each of its parameters."""
    slots = own.register(POINTER, "results")
    for k, result in enumerate(results):
        own.do(f"store {result.resized(INT64)}, {own.offset(slots, own.constant(INT64, 8 * k))}")
    own.terminate("ret void")
    body = f"({', '.join(map(str, [slots, *arguments]))}) alwaysinline nounwind {{\n{own.text()}\n}}"
    # Named after its text and weak, so that equal plans from several calls merge when they are linked.
    name = f"jittir_plan_{digest(body.encode()).hex()[:32]}"
    with llvm.binding() as binding:
        module = binding.parse_assembly(
            "\n".join([f"define weak_odr void @{name}{body}", *own.declarations.values()])
        )
    module.triple = builder.module.triple
    context.active_code_library.add_llvm_module(module)

    passed = [cgutils.alloca_once(builder, WORD, len(results)), *arguments.values()]
    function_type = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [each.type for each in passed])
    builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), passed)
    return [builder.load(builder.gep(passed[0], [WORD(k)])) for k in range(len(results))]
