"""A real MLIR accepts the test inputs, prints text that is read back, and computes the same values."""

import copy
import re

import numpy as np
import pytest

import jittir
from jittir.mlir import read
from tests.support.jitted import assert_same
from tests.support.mlir_cases import CASES

compiler = pytest.importorskip("iree.compiler")
ir = pytest.importorskip("iree.compiler.ir")
passmanager = pytest.importorskip("iree.compiler.passmanager")

BUFFERIZE = "one-shot-bufferize{bufferize-function-boundaries}"


def printed(text, passes=""):
    with ir.Context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)
        return module.operation.get_asm(enable_debug_info=True)


def assert_computes(text, case):
    """In the interpreter, which is quicker than compiling for one small call."""
    args = case.calls[0]
    expected = case.expected(*args)
    expected = expected if isinstance(expected, tuple) else (expected,)
    results = tuple(np.zeros(array.shape, array.dtype) for array in expected)
    jittir.interpret(read(text), *copy.deepcopy(args), *results)
    assert_same(results, expected)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("passes", ["", "canonicalize", "one-shot-bufferize", f"{BUFFERIZE},canonicalize"])
def test_what_mlir_prints_is_read(name, passes):
    text = printed(CASES[name].text, passes)
    if name.startswith(("pad", "splat")) and "bufferize" in passes:
        # A bufferized pad or splat fills memory with an op that has a body.
        with pytest.raises(jittir.ParseError, match=r"the op (affine\.apply|linalg\.map) is not supported"):
            jittir.from_mlir(text)
    else:
        assert_computes(text, CASES[name])


@pytest.mark.parametrize(
    "name", ["rank_reducing_slice", "transpose", "pack", "unpack", "concat", "computed_tile"]
)
def test_values_equal_irees(name):
    runtime = pytest.importorskip("iree.runtime")
    text, _, calls = CASES[name]
    module = runtime.load_vm_flatbuffer(
        compiler.compile_str(text, target_backends=["vmvx"]), driver="local-sync"
    )
    args = [np.ascontiguousarray(arg) if isinstance(arg, np.ndarray) else arg for arg in calls[0]]
    theirs = module[re.search(r"@(\w+)", text)[1]](*args).to_host()
    assert_same(jittir.from_mlir(text)(*args), np.array(theirs))
