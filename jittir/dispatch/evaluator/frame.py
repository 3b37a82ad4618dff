"""Executes the bytecode of one call. Only variables and control flow are here: `objects` says what values do.

The stack has the depth that CPython's has, since exception tables and some instructions count on that. Each
method in capitals executes the instruction of that name. Code with any other is refused before it starts.
"""

from __future__ import annotations

import operator
from types import CellType, FunctionType, GeneratorType
from typing import TYPE_CHECKING, Any

from jittir.dispatch.evaluator import attributes, branches, loops, objects, statements, whiles
from jittir.dispatch.evaluator.instructions import NULL, VERSION, Deferred, Instruction, decode
from jittir.dispatch.evaluator.reads import ABSENT
from jittir.trace.refusals import refusal

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_CONVERSIONS = (None, str, repr, ascii)
_FUNCTION_PARTS = {1: "__defaults__", 2: "__kwdefaults__", 4: None, 8: "__closure__", 16: None}
"""By the flag that says a new function has it. Annotations are dropped."""


class Frame:
    def __init__(self, run: Evaluation, function: FunctionType, arguments: list[Any]) -> None:
        self.run, self.function, self.code = run, function, function.__code__
        code = self.code
        self.instructions = decode(code)
        self.position, self.line = 0, code.co_firstlineno
        self.stack: list[Any] = []
        own = len({*code.co_varnames, *code.co_cellvars})
        cells = [run.heap.cell(function, k) for k in range(len(code.co_freevars))]
        self.variables: list[Any] = arguments + [NULL] * (own - len(arguments)) + cells
        self.is_finished = False
        self.visits = [0] * len(self.instructions)
        """How often each instruction has been started."""
        self.turn_states: dict[int, set[tuple[object, ...]]] = {}
        """By the head of a `while`: the number of guards, and the sizes, as each turn began."""
        self._keywords: tuple[str, ...] = ()

    @property
    def globals(self) -> Any:
        return self.run.heap.field(self.function, "__globals__")

    def resume(self, thrown: BaseException | None = None) -> Any:
        """Runs until the code returns or yields, and gives that value."""
        with self.run.running(self):
            while True:
                try:
                    if thrown is not None:
                        raise thrown
                    while not self.step():
                        pass
                    return self.stack.pop()
                except BaseException as error:
                    thrown = None
                    if not self._enter_handler(error):
                        self.is_finished = True
                        raise

    def step(self) -> bool:
        """Executes the next instruction. Whether the code returns or yields."""
        instruction = self.instructions[self.position]
        self.visits[self.position] += 1
        self.position, self.line = self.position + 1, instruction.line
        self.run.count_instruction()
        if self.run.loops:
            return branches.execute(self, instruction)
        return bool(getattr(self, instruction.name)(instruction))

    def _enter_handler(self, error: BaseException) -> bool:
        handler = self.instructions[self.position - 1].handler
        if handler is None or not self.run.may_catch(error, self.is_protected()):
            return False
        del self.stack[handler.depth :]
        self.stack += [self.position, error] if handler.pushes_position else [error]
        self.position = handler.target
        return True

    def is_protected(self) -> bool:
        """Whether the current instruction is in a `try` or `with`, as opposed to CPython's own cleanup."""
        handler, seen = self.instructions[self.position - 1].handler, set()
        while handler and handler not in seen:
            if self.instructions[handler.target].name == "PUSH_EXC_INFO":
                return True
            seen.add(handler)
            handler = self.instructions[handler.target].handler
        return False

    def pop(self, count: int) -> list[Any]:
        items = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return items

    # The stack and variables

    def NOP(self, _: Instruction) -> None:
        pass

    def POP(self, i: Instruction) -> None:
        self.pop(i.value)

    def PUSH_NULL(self, _: Instruction) -> None:
        self.stack.append(NULL)

    def COPY(self, i: Instruction) -> None:
        self.stack.append(self.stack[-i.arg])

    def SWAP(self, i: Instruction) -> None:
        self.stack[-1], self.stack[-i.arg] = self.stack[-i.arg], self.stack[-1]

    def LOAD_CONST(self, i: Instruction) -> None:
        self.stack.append(i.value)

    def _load(self, value: Any, name: object) -> None:
        value = value.load() if type(value) is Deferred else value
        if value is NULL or value is ABSENT:
            raise NameError(f"cannot access variable {name!r} where it is not associated with a value")
        self.stack.append(value)

    def LOAD_FAST(self, i: Instruction) -> None:
        self._load(self.variables[i.arg], i.value)

    def STORE_FAST(self, i: Instruction) -> None:
        self.variables[i.arg] = self.stack.pop()

    def DELETE_FAST(self, i: Instruction) -> None:
        self.LOAD_FAST(i)
        self.stack.pop()
        self.variables[i.arg] = NULL

    def LOAD_FAST_AND_CLEAR(self, i: Instruction) -> None:
        self.stack.append(self.variables[i.arg])
        self.variables[i.arg] = NULL

    def LOAD_FAST_LOAD_FAST(self, i: Instruction) -> None:
        self._load(self.variables[i.arg >> 4], i.value[0])
        self._load(self.variables[i.arg & 15], i.value[1])

    def STORE_FAST_LOAD_FAST(self, i: Instruction) -> None:
        self.variables[i.arg >> 4] = self.stack.pop()
        self._load(self.variables[i.arg & 15], i.value[1])

    def STORE_FAST_STORE_FAST(self, i: Instruction) -> None:
        self.variables[i.arg >> 4] = self.stack.pop()
        self.variables[i.arg & 15] = self.stack.pop()

    def MAKE_CELL(self, i: Instruction) -> None:
        value = self.variables[i.arg]
        self.variables[i.arg] = CellType() if value is NULL else CellType(value)

    def LOAD_DEREF(self, i: Instruction) -> None:
        self._load(self.run.heap.field(self.variables[i.arg], "cell_contents"), i.value)

    def STORE_DEREF(self, i: Instruction) -> None:
        self.run.heap.set_field(self.variables[i.arg], "cell_contents", self.stack.pop())

    def DELETE_DEREF(self, i: Instruction) -> None:
        self.LOAD_DEREF(i)
        self.stack[-1] = ABSENT
        self.STORE_DEREF(i)

    def LOAD_GLOBAL(self, i: Instruction) -> None:
        value = statements.global_value(self.run, self.function, i.value)
        with_null = [value, NULL] if VERSION >= (3, 13) else [NULL, value]
        self.stack += with_null if i.arg & 1 else [value]

    def STORE_GLOBAL(self, i: Instruction) -> None:
        self.run.heap.set_item(self.globals, i.value, self.stack.pop())

    def IMPORT_NAME(self, i: Instruction) -> None:
        level, names = self.pop(2)
        self.stack.append(statements.import_name(self.run, self.function, i.value, names, level))

    def IMPORT_FROM(self, i: Instruction) -> None:
        self.stack.append(attributes.get(self.run, self.stack[-1], i.value))

    # Attributes, items and operators

    def LOAD_ATTR(self, i: Instruction) -> None:
        self.stack.append(attributes.get(self.run, self.stack.pop(), i.value))

    def LOAD_METHOD(self, i: Instruction) -> None:
        self.stack += [attributes.get(self.run, self.stack.pop(), i.value), NULL]

    def LOAD_SUPER_ATTR(self, i: Instruction) -> None:
        callee, *args = self.pop(3)
        value = attributes.get(self.run, self.run.call(callee, *(args if i.arg & 2 else ())), i.value)
        self.stack += [value, NULL] if i.arg & 1 else [value]

    def STORE_ATTR(self, i: Instruction) -> None:
        value, owner = self.pop(2)
        attributes.assign(self.run, owner, i.value, value)

    def DELETE_ATTR(self, i: Instruction) -> None:
        attributes.assign(self.run, self.stack.pop(), i.value, ABSENT)

    def BINARY_SUBSCR(self, _: Instruction) -> None:
        self.stack.append(objects.subscript(self.run, "getitem", *self.pop(2)))

    def STORE_SUBSCR(self, _: Instruction) -> None:
        value, owner, key = self.pop(3)
        objects.subscript(self.run, "setitem", owner, key, value)

    def DELETE_SUBSCR(self, _: Instruction) -> None:
        objects.subscript(self.run, "delitem", *self.pop(2))

    def BINARY_SLICE(self, i: Instruction) -> None:
        self.stack.append(slice(*self.pop(2)))
        self.BINARY_SUBSCR(i)

    def STORE_SLICE(self, i: Instruction) -> None:
        self.stack.append(slice(*self.pop(2)))
        self.STORE_SUBSCR(i)

    def BINARY_OP(self, i: Instruction) -> None:
        self.stack.append(objects.binary(self.run, i.value, *self.pop(2)))

    def COMPARE_OP(self, i: Instruction) -> None:
        operands = self.pop(2)
        if (result := whiles.compare(self, i.value, *operands)) is None:
            result = objects.binary(self.run, i.value, *operands)
        self.stack.append(objects.truth(self.run, result) if VERSION >= (3, 13) and i.arg & 16 else result)

    def IS_OP(self, i: Instruction) -> None:
        self.stack.append(objects.are_identical(self.run, *self.pop(2)) != bool(i.arg))

    def CONTAINS_OP(self, i: Instruction) -> None:
        item, owner = self.pop(2)
        self.stack.append(objects.contains(self.run, owner, item) != bool(i.arg))

    def UNARY_NEGATIVE(self, _: Instruction) -> None:
        self.stack.append(objects.unary(self.run, operator.neg, self.stack.pop()))

    def UNARY_POSITIVE(self, _: Instruction) -> None:
        self.stack.append(objects.unary(self.run, operator.pos, self.stack.pop()))

    def UNARY_INVERT(self, _: Instruction) -> None:
        self.stack.append(objects.unary(self.run, operator.invert, self.stack.pop()))

    def UNARY_NOT(self, _: Instruction) -> None:
        self.stack.append(not objects.truth(self.run, self.stack.pop()))

    def TO_BOOL(self, _: Instruction) -> None:
        self.stack.append(objects.truth(self.run, self.stack.pop()))

    # Displays, unpacking and f-strings

    def BUILD_TUPLE(self, i: Instruction) -> None:
        self.stack.append(tuple(self.pop(i.arg)))

    def BUILD_LIST(self, i: Instruction) -> None:
        self.stack.append(self.pop(i.arg))

    def BUILD_SET(self, i: Instruction) -> None:
        self.stack.append(self.run.call(set, self.pop(i.arg)))

    def BUILD_SLICE(self, i: Instruction) -> None:
        self.stack.append(slice(*self.pop(i.arg)))

    def BUILD_MAP(self, i: Instruction) -> None:
        items = self.pop(2 * i.arg)
        self.stack.append(self.run.call(dict, list(zip(items[::2], items[1::2], strict=True))))

    def BUILD_CONST_KEY_MAP(self, i: Instruction) -> None:
        *values, keys = self.pop(i.arg + 1)
        self.stack.append(dict(zip(keys, values, strict=True)))

    def _add(self, i: Instruction, method: str, count: int = 1) -> None:
        items = self.pop(count)
        self.run.call(getattr(self.stack[-i.arg], method), *items)

    def LIST_APPEND(self, i: Instruction) -> None:
        self._add(i, "append")

    def LIST_EXTEND(self, i: Instruction) -> None:
        self._add(i, "extend")

    def SET_ADD(self, i: Instruction) -> None:
        self._add(i, "add")

    def MAP_ADD(self, i: Instruction) -> None:
        self._add(i, "__setitem__", 2)

    def DICT_UPDATE(self, i: Instruction) -> None:
        self._add(i, "update")

    SET_UPDATE = DICT_UPDATE

    def DICT_MERGE(self, i: Instruction) -> None:
        more = self.run.call(dict, self.stack.pop())
        if repeated := more.keys() & self.stack[-i.arg].keys():
            raise TypeError(f"got multiple values for keyword argument {repeated.pop()!r}")
        self.stack[-i.arg].update(more)

    def LIST_TO_TUPLE(self, _: Instruction) -> None:
        self.stack.append(tuple(self.stack.pop()))

    def UNPACK_SEQUENCE(self, i: Instruction) -> None:
        self.stack += reversed(statements.unpack(self.run, self.stack.pop(), i.arg, None))

    def UNPACK_EX(self, i: Instruction) -> None:
        self.stack += reversed(statements.unpack(self.run, self.stack.pop(), i.arg & 255, i.arg >> 8))

    def BUILD_STRING(self, i: Instruction) -> None:
        self.stack.append("".join(self.pop(i.arg)))

    def CONVERT_VALUE(self, i: Instruction) -> None:
        if convert := _CONVERSIONS[i.arg & 3]:
            self.stack.append(self.run.call(convert, self.stack.pop()))

    def FORMAT_SIMPLE(self, _: Instruction) -> None:
        self.stack.append(self.run.call(format, self.stack.pop(), ""))

    def FORMAT_WITH_SPEC(self, _: Instruction) -> None:
        self.stack.append(self.run.call(format, *self.pop(2)))

    def FORMAT_VALUE(self, i: Instruction) -> None:
        spec = self.stack.pop() if i.arg & 4 else ""
        self.CONVERT_VALUE(i)
        self.stack.append(self.run.call(format, self.stack.pop(), spec))

    # Jumps and loops

    def JUMP(self, i: Instruction) -> None:
        if i.value < self.position:
            whiles.count_turn(self, i.value)
        self.position = i.value

    def _jump_if(self, i: Instruction, condition: bool) -> None:
        if condition:
            self.JUMP(i)

    def POP_JUMP_IF_TRUE(self, i: Instruction) -> None:
        self._jump_if(i, objects.truth(self.run, self.stack.pop()))

    def POP_JUMP_IF_FALSE(self, i: Instruction) -> None:
        self._jump_if(i, not objects.truth(self.run, self.stack.pop()))

    def POP_JUMP_IF_NONE(self, i: Instruction) -> None:
        self._jump_if(i, self.stack.pop() is None)

    def POP_JUMP_IF_NOT_NONE(self, i: Instruction) -> None:
        self._jump_if(i, self.stack.pop() is not None)

    def JUMP_IF_TRUE_OR_POP(self, i: Instruction) -> None:
        self.JUMP(i) if objects.truth(self.run, self.stack[-1]) else self.stack.pop()

    def JUMP_IF_FALSE_OR_POP(self, i: Instruction) -> None:
        self.stack.pop() if objects.truth(self.run, self.stack[-1]) else self.JUMP(i)

    def GET_ITER(self, _: Instruction) -> None:
        turns = loops.turns_over(self.run, self.stack.pop())
        self.stack += [turns, NULL] if VERSION >= (3, 15) else [turns]

    def FOR_ITER(self, i: Instruction) -> None:
        item = loops.next_item(self, self.stack[-2 if VERSION >= (3, 15) else -1], i.value)
        if item is NULL:
            self.position = i.value
        if item is NULL and VERSION < (3, 12):
            self.stack.pop()
        else:
            self.stack.append(item)

    # Calls

    def KW_NAMES(self, i: Instruction) -> None:
        self._keywords = i.value

    def CALL(self, i: Instruction) -> None:
        callee, *args = [each for each in self.pop(i.arg + 2) if each is not NULL]
        names, self._keywords = self._keywords, ()
        count = len(args) - len(names)
        self.stack.append(self.run.call(callee, *args[:count], **dict(zip(names, args[count:], strict=True))))

    def CALL_KW(self, i: Instruction) -> None:
        self._keywords = self.stack.pop()
        self.CALL(i)

    def CALL_FUNCTION_EX(self, i: Instruction) -> None:
        count = 4 if VERSION >= (3, 14) or i.arg & 1 else 3
        callee, args, *kwargs = [each for each in self.pop(count) if each is not NULL]
        self.stack.append(self.run.call(callee, *self.run.call(tuple, args), **self.run.call(dict, *kwargs)))

    def MAKE_FUNCTION(self, i: Instruction) -> None:
        code = self.stack.pop()
        parts = {name: self.stack.pop() for flag, name in reversed(_FUNCTION_PARTS.items()) if i.arg & flag}
        closure = parts.get("__closure__") or tuple([CellType() for _ in code.co_freevars])
        function = FunctionType(code, self.globals, None, parts.get("__defaults__"), closure)
        function.__kwdefaults__ = parts.get("__kwdefaults__")
        self.stack.append(function)

    def SET_FUNCTION_ATTRIBUTE(self, i: Instruction) -> None:
        part, function = self.pop(2)
        if (name := _FUNCTION_PARTS[i.arg]) == "__closure__":
            function = FunctionType(function.__code__, function.__globals__, closure=part)
        elif name:
            setattr(function, name, part)
        self.stack.append(function)

    def RETURN_VALUE(self, _: Instruction) -> bool:
        self.is_finished = True
        return True

    def RETURN_CONST(self, i: Instruction) -> bool:
        self.stack.append(i.value)
        return self.RETURN_VALUE(i)

    def RETURN_GENERATOR(self, _: Instruction) -> bool:
        self.run.generators.append(self)
        self.stack.append(Generator(self))
        return True

    def YIELD_VALUE(self, _: Instruction) -> bool:
        return True

    def SEND(self, i: Instruction) -> None:
        sent = self.stack.pop()
        receiver = self.stack[-2 if VERSION >= (3, 15) else -1]
        try:
            self.stack.append(next(receiver) if sent is None else receiver.send(sent))
        except StopIteration as stop:
            self.pop(VERSION < (3, 12))
            self.stack.append(stop.value)
            self.JUMP(i)

    def END_SEND(self, _: Instruction) -> None:
        self.stack.append(self.pop(3 if VERSION >= (3, 15) else 2)[-1])

    def CLEANUP_THROW(self, _: Instruction) -> None:
        raise refusal("an exception is thrown into `yield from`", "use a loop")

    # Exceptions, `with` and `match`

    def RAISE_VARARGS(self, i: Instruction) -> None:
        raise statements.raised(self.run, *self.pop(i.arg))

    def RERAISE(self, _: Instruction) -> None:
        raise self.stack.pop()

    def PUSH_EXC_INFO(self, _: Instruction) -> None:
        self.stack.insert(-1, self.run.handled)
        self.run.handled = self.stack[-1]

    def POP_EXCEPT(self, _: Instruction) -> None:
        self.run.handled = self.stack.pop()

    def CHECK_EXC_MATCH(self, _: Instruction) -> None:
        expected = self.stack.pop()
        self.stack.append(isinstance(self.stack[-1], expected))

    def BEFORE_WITH(self, _: Instruction) -> None:
        manager = self.stack.pop()
        self.stack.append(statements.context_method(self.run, manager, "__exit__"))
        self.stack.append(self.run.call(statements.context_method(self.run, manager, "__enter__")))

    def LOAD_SPECIAL(self, i: Instruction) -> None:
        self.stack += [statements.context_method(self.run, self.stack.pop(), i.value), NULL]

    def WITH_EXCEPT_START(self, _: Instruction) -> None:
        leave, error = self.stack[-5 if VERSION >= (3, 14) else -4], self.stack[-1]
        self.stack.append(self.run.call(leave, type(error), error, None))

    def GET_LEN(self, _: Instruction) -> None:
        self.stack.append(self.run.call(len, self.stack[-1]))

    def MATCH_SEQUENCE(self, _: Instruction) -> None:
        self.stack.append(statements.is_sequence(self.run, self.stack[-1]))

    def MATCH_MAPPING(self, _: Instruction) -> None:
        self.stack.append(statements.is_mapping(self.run, self.stack[-1]))

    def MATCH_KEYS(self, _: Instruction) -> None:
        self.stack.append(statements.match_keys(self.run, *self.stack[-2:]))

    def MATCH_CLASS(self, i: Instruction) -> None:
        self.stack.append(statements.match_class(self.run, i.arg, *self.pop(3)))


class Generator:
    """A suspended frame. C code may iterate over it, and the evaluator then goes on with the frame."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return GeneratorType

    def __iter__(self) -> Generator:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def send(self, value: Any, thrown: BaseException | None = None) -> Any:
        frame, result = self.frame, None
        frame.run.use(self)
        if not frame.is_finished:
            frame.stack.append(value)
            try:
                result = frame.resume(thrown)
            except StopIteration as error:
                raise RuntimeError("generator raised StopIteration") from error
        if frame.is_finished:
            raise frame.run.vouch(StopIteration(result))
        return result

    def throw(self, error: Any, instance: BaseException | None = None, traceback: object = None) -> Any:
        return self.send(None, statements.raised(self.frame.run, instance or error))
