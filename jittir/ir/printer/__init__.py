"""The TVMScript printer. What it prints in the default dialect parses back to the same IR."""

from __future__ import annotations

from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc, sizes_by_appearance
from jittir.ir.index import IndexVar
from jittir.ir.printer import literals
from jittir.ir.printer.doc import commas
from jittir.ir.printer.page import identifier
from jittir.ir.printer.statements import StatementPrinter, scope_of
from jittir.ir.printer.tvm import TvmPrinter
from jittir.support.stack import deep_recursion


@deep_recursion()
def print_function(func: PrimFunc, dialect: str, sugar: bool) -> str:
    if dialect not in ("jittir", "tvm"):
        raise ValueError(f'dialect must be "jittir" or "tvm", got {dialect!r}')
    printer = TvmPrinter(sugar) if dialect == "tvm" else StatementPrinter(sugar)
    if isinstance(printer, TvmPrinter):
        func = printer.prepare(func)
    page = printer.page
    handles = _signature(printer, func)
    with page.indented(printer.NOTHING):
        if func.attributes:
            page.write(f"T.func_attr({literals.attribute(func.attributes)})")
        sizes = [page.name(size, size.name) for size in func.sizes]
        if sizes:
            page.write(", ".join(sizes), " = ", ", ".join(["T.int64()"] * len(sizes)))
        if dialect == "jittir" and func.sizes != sizes_by_appearance(func.params, func.sizes):
            page.write(f"T.sizes({', '.join(sizes)})")
        for buffer, handle in handles.items():
            layout = commas(printer.expressions().layout(buffer, *scope_of(buffer)))
            page.write(page.name(buffer, buffer.name), f" = T.match_buffer({handle}, ", *layout, ")")
        printer.statement(func.body)
    return "\n".join(page.lines) + "\n"


def _signature(printer: StatementPrinter, func: PrimFunc) -> dict[Buffer, str]:
    """Write the `def`. Returns the handles of the buffers whose shapes need names from the body."""
    page = printer.page
    for param in (*func.params, *func.sizes):
        if isinstance(param, Buffer):
            printer.declare_owner(param)
        else:
            page.declare(param, param.name)
    handles: dict[Buffer, str] = {}
    shown = []
    for param in func.params:
        name = page.name(param, param.name)
        if not isinstance(param, Buffer):
            shown.append(f"{name}: T.{param.declared if isinstance(param, IndexVar) else param.dtype}")
        elif param.free:
            handles[param] = page.declare(object(), f"{name}_handle")
            shown.append(f"{handles[param]}: T.handle")
        else:
            layout = commas(printer.expressions().layout(param, *scope_of(param)))
            shown.append(page.render(f"{name}: T.Buffer(", *layout, ")"))
    page.write(printer.DECORATOR)
    page.write(f"def {identifier(func.name)}({', '.join(shown)}):")
    return handles
