"""Modules of several functions, kernels for a GPU, and what only TVM itself can run."""

import numpy as np
import pytest

pytest.importorskip("tvm")

import tvm
from tvm import relax, te, topi

import jittir
from tests.tvm_oracle.comparison import arguments_for, assert_same, run_in_jittir, run_in_tvm
from tests.tvm_oracle.operators import OPERATORS, prim_func


def test_the_kernels_of_a_fused_model():
    builder, op = relax.BlockBuilder(), relax.op
    x = relax.Var("x", relax.TensorType((te.var("n", "int64"), 8), "float32"))
    with builder.function("main", [x]):
        with builder.dataflow():
            scores = builder.emit(op.nn.softmax(op.nn.relu(op.matmul(x, op.permute_dims(x)))))
            result = builder.emit_output(op.nn.gelu(op.mean(scores, 1)))
        builder.emit_func_output(result)
    module = relax.get_pipeline("zero")(builder.get())
    text = module.script()
    kernels = {var.name_hint: f for var, f in module.functions.items() if isinstance(f, tvm.tirx.PrimFunc)}
    assert len(kernels) > 2
    for name, theirs in kernels.items():
        func = jittir.parse(text, name=name)
        arguments = arguments_for(func)
        expected = run_in_tvm(theirs.with_attr("global_symbol", "main"), arguments)
        assert_same(run_in_jittir(func, arguments), expected)
    with pytest.raises(jittir.ParseError, match="choose one by name"):
        jittir.parse(text)


def test_main_is_the_default():
    parts = {"a": "pad", "main": "flip", "z": "sum"}
    module = tvm.IRModule(
        {k: prim_func(OPERATORS[v]).with_attr("global_symbol", k) for k, v in parts.items()}
    )
    func = jittir.parse(module.script())
    x, y = run_in_jittir(func, arguments_for(func))
    assert_same([y], [np.flip(x, 3)])


@pytest.mark.parametrize("operator", [topi.sort, topi.argsort, topi.topk])
def test_calls_into_the_runtime_are_named(operator):
    with pytest.raises(jittir.ParseError, match=r"T\.call_packed is not supported"):
        jittir.parse(prim_func(operator).script())


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda v: tvm.tirx.call_pure_extern("float32", "cbrtf", v), "call_pure_extern"),
        (lambda v: tvm.tirx.call_llvm_pure_intrin("float32", "llvm.sqrt", v), "call_llvm_pure_intrin"),
        (lambda v: tvm.tirx.call_intrin("uint32", "tirx.tvm_warp_activemask"), "tvm_warp_activemask"),
        (lambda v: v.astype("bfloat16"), "bfloat16"),
    ],
)
def test_foreign_constructs_are_named(call, name):
    text = prim_func(lambda x: te.compute(x.shape, lambda *i: call(x[i]))).script()
    with pytest.raises(jittir.ParseError) as caught:
        jittir.parse(text)
    assert name in caught.value.message


def test_a_reduction_across_gpu_threads():
    schedule = tvm.s_tir.Schedule(prim_func(lambda x: topi.sum(x, 3)))
    loops = schedule.get_loops("X_red")
    schedule.bind(schedule.fuse(*loops[:3]), "blockIdx.x")
    schedule.bind(loops[3], "threadIdx.x")
    func = jittir.parse(schedule.mod.script())
    x, y = run_in_jittir(func, arguments_for(func))
    assert_same([y], [x.sum(3)])
    lowered = jittir.parse(tvm.s_tir.transform.LowerCrossThreadReduction()(schedule.mod).script())
    with pytest.raises(jittir.CompileError, match="tvm_thread_allreduce"):
        jittir.compile(lowered)
