import copy
import multiprocessing
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jittir
import jittir.driver.family
from jittir.codegen.target import resolve_target
from jittir.interop import pickling
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import FLOAT32, INT32
from jittir.ir.expr import Var
from jittir.ir.index import IndexVar
from jittir.ir.stmt import For, Store
from tests.support.kernels import filled, function

PAD = function("A: float32[n]; B: float32[n + 2]", "for i in range(n):\n    B[i + 1] = A[i]")
X = filled(20)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_function_pickles_as_its_text(protocol):
    stored = pickle.dumps(PAD, protocol)
    assert pickle.loads(stored) == PAD
    assert b"@T.prim_func" in stored
    assert b"jittir.ir" not in stored


def test_every_stage_of_lowering_pickles():
    for func in jittir.compile(PAD)._family.contiguous.stages.values():
        assert pickle.loads(pickle.dumps(func)) == func


def test_names_that_the_printer_respells_are_kept():
    size, value, i = IndexVar("range", INT32), Var("lambda", FLOAT32), IndexVar("i")
    out = new_buffer("T", FLOAT32, [size])
    func = jittir.PrimFunc("<lambda>", (out, size, value), For(i, size.index, Store(out, (i.index,), value)))
    loaded = pickle.loads(pickle.dumps(func))
    assert (loaded, loaded.name) == (func, "<lambda>")
    array = np.zeros(3, "float32")
    jittir.compile(loaded)(**{"T": array, "range": 3, "lambda": 2.5})
    assert array.tolist() == [2.5] * 3


def test_a_function_is_its_own_copy():
    assert copy.copy(PAD) is copy.deepcopy(PAD) is PAD


def test_a_kernel_keeps_its_options_and_is_compiled_for_the_receiver(monkeypatch):
    stored = pickle.dumps(jittir.compile(PAD, partition=False, threads=1))
    assert resolve_target().cpu.encode() not in stored
    older = replace(resolve_target(), cpu=resolve_target().baseline_cpu)
    monkeypatch.setattr(jittir.driver.family, "resolve_target", lambda spec: older)
    loaded = pickle.loads(stored)
    assert pickling.chosen_options(loaded._chosen) == {"partition": False, "threads": 1}
    assert f'"tune-cpu"="{older.cpu}"' in loaded.llvm_ir()
    np.testing.assert_array_equal(loaded(X), np.pad(X, 1))


def test_format_1_still_opens():
    """Never regenerate this file: it stands for the pickles that users have stored."""
    kernel = pickle.loads((Path(__file__).parent / "kernel_format_1.pickle").read_bytes())
    np.testing.assert_array_equal(kernel(A=X), np.pad(X, 1))
    assert kernel._func == PAD
    assert not kernel._chosen.vectorize


@pytest.mark.parametrize("load", [pickling.load_func, pickling.load_kernel])
def test_a_later_format_is_refused(load):
    with pytest.raises(pickle.UnpicklingError, match=r"format 3.*upgrade"):
        load(3, "anything")


def test_what_could_not_be_read_back_is_not_written(monkeypatch):
    monkeypatch.setattr(pickling, "MAX_SOURCE_CHARACTERS", 50)
    with pytest.raises(pickle.PicklingError, match="large constants"):
        pickle.dumps(PAD)


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.posix), "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*os.fork:RuntimeWarning")
def test_kernels_run_in_other_processes(method):
    kernel, inputs = jittir.compile(PAD), [X, X[::-2], X[:0]]
    kernel(X)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        results = list(pool.map(operator.call, [kernel] * 3, inputs, timeout=120))
        with pytest.raises(TypeError, match="argument A: expected dtype float32"):
            pool.submit(kernel, np.zeros(3)).result(120)
    for result, x in zip(results, inputs, strict=True):
        np.testing.assert_array_equal(result, np.pad(x, 1))


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.posix), "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*os.fork:RuntimeWarning")
def test_jitted_functions_run_in_other_processes(method):
    pytest.importorskip("cloudpickle")  # No other process can import a lambda.
    jitted, inputs = jittir.jit(lambda x: np.pad(x, 1)), [X, X[:7], filled(3, 4, dtype="uint8")]
    jitted(X)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        for result, x in zip(pool.map(jitted, inputs, timeout=120), inputs, strict=True):
            np.testing.assert_array_equal(result, np.pad(x, 1), strict=True)


def test_format_1_keeps_its_meaning():
    """jittir 0.1.0 made this file, so never regenerate it. Its function wraps, and rounds halves away."""
    stored = pickle.loads((Path(__file__).parent / "objects_format_1.pickle").read_bytes())
    x, halves = np.uint8([255, 3]), np.float32([0.5, 2.5])
    again = pickle.loads(pickle.dumps(stored["function"]))
    for result in jittir.interpret(again, x, halves), stored["kernel"](x, halves), stored["bound"](halves):
        assert result.tolist() == [254 + 1, 6 + 3]
    assert stored["jitted"](x).tolist() == [3, 255]
    assert stored["mlir"](x.view("int8")).tolist() == [3]
    assert stored["tiling"].split(np.arange(64)).shape == (8, 12)
    assert stored["ops"] == [jittir.pad, jittir.crop, jittir.tile]
