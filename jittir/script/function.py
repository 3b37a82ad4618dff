"""One function: its signature, its sizes and attributes, and its body."""

from __future__ import annotations

import ast
from dataclasses import replace

from jittir.ir.dtype import INT32, INT64
from jittir.ir.expr import Var
from jittir.ir.func import Param, PrimFunc, sizes_by_appearance
from jittir.ir.index import IndexVar
from jittir.ir.stmt import NO_ATTRIBUTES
from jittir.script import buffers
from jittir.script.arrays import Array
from jittir.script.assignments import annotated_type, declared_type, pairs
from jittir.script.buffers import OPTIONS, Arguments, declare_symbol, read_layout
from jittir.script.context import Context, Handle, arguments, target_name
from jittir.script.expressions import evaluate, read
from jittir.script.headers import read_attributes
from jittir.script.operands import exact, to_index
from jittir.script.statements import StatementReader

_PACKED_CALL = 1
"""TVM's number for the convention in which arguments arrive as one array of its own objects."""


class FunctionReader:
    def __init__(self, context: Context, node: ast.FunctionDef) -> None:
        self._context = context
        self._node = node
        self._params: dict[str, Param | Handle] = {}
        self._attributes = NO_ATTRIBUTES
        self._sizes: tuple[IndexVar, ...] | None = None

    def read(self) -> PrimFunc:
        context, node = self._context, self._node
        with context.at(node), context.scope():
            self._declare_sizes()
            self._read_signature()
            body = StatementReader(context, node).function_body(self._describes_function)
            params = tuple([self._resolved(argument) for argument in self._arguments()])
        sizes = sizes_by_appearance(params, context.symbols) if self._sizes is None else self._sizes
        used = body.free.union(*[param.free for param in params])
        for var, declaration in context.symbols.items():
            if var in used and var not in sizes:
                message = f"{var.name!r} has no value: it is not in the shape or strides of any parameter"
                raise context.source.error(declaration, message)
        func = PrimFunc(node.name, params, body, sizes, self._attributes)
        known = {*params, *sizes, *[buffer.storage for buffer in func.buffers]}
        if escaped := sorted(name.name for name in (used | body.writes) - known):
            raise context.source.error(node, f"{escaped[0]!r} is used outside its scope")
        return func

    def _arguments(self) -> list[ast.arg]:
        return [*self._node.args.posonlyargs, *self._node.args.args]

    def _declare_sizes(self) -> None:
        """Declare the sizes first, since the signature may use one that the body declares."""
        context = self._context
        for parameter in getattr(self._node, "type_params", ()):
            declare_symbol(context, parameter.name, INT64, parameter)
        for line in self._node.body:
            if isinstance(line, ast.Assign):
                with context.at(line):
                    for target, value in pairs(line.targets[0], line.value):
                        if (dtype := declared_type(context, value)) in (INT32, INT64) and dtype:
                            declare_symbol(context, target_name(target), dtype, value)

    def _read_signature(self) -> None:
        context, signature = self._context, self._node.args
        if signature.vararg or signature.kwarg or signature.kwonlyargs or signature.defaults:
            raise TypeError("a PrimFunc takes positional parameters without defaults")
        seen = set()
        described = []
        for argument in self._arguments():
            with context.at(argument):
                if argument.arg in seen or context.is_local(argument.arg):
                    raise TypeError(f"{argument.arg!r} is declared twice")
                seen.add(argument.arg)
                if argument.annotation is None:
                    raise TypeError(f"parameter {argument.arg!r} needs a type, such as T.Buffer or T.int32")
                if (given := self._buffer_arguments(argument.annotation)) is not None:
                    described.append((argument, given))
                else:
                    self._declare_scalar(argument.arg, argument.annotation)
        # Buffers come second, as a shape may use a later scalar.
        for argument, given in described:
            with context.at(argument):
                array = buffers.parameter(context, argument.arg, read_layout(context, given))
            self._params[argument.arg] = array.buffer
            context.bind(argument.arg, array)

    def _buffer_arguments(self, annotation: ast.expr) -> Arguments | None:
        if isinstance(annotation, ast.Subscript):
            inside = annotation.slice
            annotation = ast.Call(
                annotation.value, inside.elts if isinstance(inside, ast.Tuple) else [inside], []
            )
        if isinstance(annotation, ast.Call) and self._context.callee(annotation) in ("Buffer", "buffer"):
            return arguments(annotation, "shape", OPTIONS)
        return None

    def _declare_scalar(self, name: str, annotation: ast.expr) -> None:
        context = self._context
        pointer = annotation.value if isinstance(annotation, ast.Subscript) else annotation
        param: IndexVar | Var | Handle
        if (context.member(pointer) or context.callee(pointer)) in ("handle", "Ptr"):
            param = Handle(name)
        elif (dtype := annotated_type(context, annotation)) is None:
            raise TypeError(f"parameter {name!r} needs a type, such as T.Buffer or T.int32")
        else:
            param = IndexVar(name, dtype) if dtype in (INT32, INT64) else Var(name, dtype)
        self._params[name] = param
        context.bind(name, exact(param, param.declared) if isinstance(param, IndexVar) else param)

    def _resolved(self, argument: ast.arg) -> Param:
        param = self._params[argument.arg]
        if not isinstance(param, Handle):
            return param
        if param.array is None:
            raise self._context.source.error(argument, f"handle {param.name!r} needs a T.match_buffer")
        return param.array.buffer

    def _describes_function(self, node: ast.stmt) -> bool:
        context = self._context
        if not isinstance(node, ast.Expr) or not isinstance(call := node.value, ast.Call):
            return False
        with context.at(node):
            match context.callee(call):
                case "func_attr":
                    given = arguments(call, "attrs")
                    self._attributes = read_attributes(context, given["attrs"], self._attributes)
                    if self._attributes.get("calling_conv") == _PACKED_CALL:
                        raise TypeError(
                            'this "calling_conv" needs TVM\'s runtime: print it before MakePackedAPI'
                        )
                case "sizes":
                    self._sizes = tuple(dict.fromkeys([read(context, a, self._symbol) for a in call.args]))
                case "preflattened_buffer":
                    self._unflatten(arguments(call, "flat shape", OPTIONS))
                case _:
                    return False
        return True

    def _symbol(self, meaning: object) -> IndexVar:
        var = to_index(meaning).atom
        if not isinstance(var, IndexVar) or var not in self._context.symbols:
            raise TypeError("T.sizes takes declared sizes")
        return var

    def _unflatten(self, given: Arguments) -> None:
        """The argument has the shape given here, and the flat parameter is a view of it."""
        context = self._context
        flat, layout = evaluate(context, given["flat"]), read_layout(context, given)
        for name, param in self._params.items():
            buffer = param.array.buffer if isinstance(param, Handle) and param.array else param
            if isinstance(flat, Array) and buffer is flat.buffer:
                layout = layout if "dtype" in given else replace(layout, dtype=flat.dtype)
                shaped = replace(buffers.parameter(context, name, layout).buffer, storage=flat.buffer.storage)
                self._params[name] = context.owners[shaped.storage] = shaped
                return
        raise TypeError("T.preflattened_buffer describes a buffer parameter")
