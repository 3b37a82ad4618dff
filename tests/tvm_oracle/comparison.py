"""Running one kernel in both compilers, on the same data."""

import os

import numpy as np
import tvm
from tvm_ffi import structural_hash

import jittir
from jittir.ir.buffer import Buffer
from jittir.ir.index import as_index
from jittir.ir.traverse import substitute

ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))
# TVM's own passes give the meaning. LLVM's only take time.
_TARGET = {"kind": "llvm", "opt-level": 0}
_QUICK = {"vectorize": False, "partition": False, "llvm_opt": False}
_TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-7}


def arguments_for(func, sizes=(7, 11, 5)):
    """Floats are small multiples of a half: they hold ties, and sum exactly in any order.

    Narrow integers span their whole range, so that they wrap. Outputs start as such noise too.
    """
    rng = np.random.default_rng(0)
    bound = {var: as_index(size) for var, size in zip(func.sizes, sizes, strict=False)}
    arguments = []
    for param in func.params:
        if not isinstance(param, Buffer):
            arguments.append(3)
            continue
        shape = [substitute(extent, bound).value for extent in param.shape]
        if param.name.startswith("positions"):
            data = rng.integers(0, 2, shape)
        elif param.dtype.kind == "float":
            data = rng.integers(-8, 18, shape) / 2
        elif param.dtype.is_integer and param.dtype.bits < 32:
            data = rng.choice([*param.dtype.limits, *rng.integers(*param.dtype.limits, 6)], shape)
        else:
            data = rng.integers(0 if param.dtype.kind == "uint" else -4, 9, shape)
        arguments.append(data.astype(str(param.dtype)))
    return arguments


def run_in_tvm(module, arguments, name="main"):
    # Its own tensors have the alignment that its code assumes.
    tensors = [tvm.runtime.tensor(a) if isinstance(a, np.ndarray) else a for a in arguments]
    tvm.compile(module, target=_TARGET)[name](*tensors)
    return [t if isinstance(t, int) else t.numpy() for t in tensors]


def run_in_jittir(func, arguments, **options):
    copies = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    jittir.compile(func, cache=False, **options)(*copies)
    return copies


def run_our_text_in_tvm(func, arguments):
    theirs = tvm.script.from_source(func.script(dialect="tvm"))
    return run_in_tvm(theirs, arguments, str(theirs.attrs["global_symbol"]))


def assert_same(actual, expected, text=""):
    for a, b in zip(actual, expected, strict=True):
        if tolerance := _TOLERANCES.get(np.asarray(b).dtype.name):
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=text, strict=True)
        else:
            np.testing.assert_array_equal(a, b, err_msg=text, strict=True)


def check_both_ways(module, thorough=True):
    """We run what TVM prints as TVM runs it.

    If `thorough`, we optimise it, and TVM also runs what we print of it. The long form always is.
    """
    thorough = thorough or ROUNDS > 1
    text = module.script()
    func = jittir.parse(text)
    assert jittir.parse(func.script()) == func
    arguments = arguments_for(func)
    expected = run_in_tvm(module, arguments)
    assert_same(run_in_jittir(func, arguments, **({} if thorough else _QUICK)), expected, text)
    if thorough:
        assert_same(run_our_text_in_tvm(func, arguments), expected, func.script(dialect="tvm"))


@tvm.instrument.pass_instrument
class _Recorder:
    def __init__(self, modules):
        self.modules = modules

    def run_after_pass(self, module, info):
        self.modules.setdefault(structural_hash(module), (info.name.rpartition(".")[2], module))


def run_and_record(module, arguments):
    """TVM's results, and the name of each of its passes that changed the module, with the text after it."""
    modules = {}
    with tvm.transform.PassContext(instruments=[_Recorder(modules)]):
        results = run_in_tvm(module, arguments)
    return results, [(name, stage.script()) for name, stage in modules.values()]
