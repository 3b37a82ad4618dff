"""Scheduled kernels, before and during TVM's lowering."""

import random
from itertools import takewhile

import pytest

pytest.importorskip("tvm")

import jittir
from tests.tvm_oracle import comparison
from tests.tvm_oracle.comparison import ROUNDS, arguments_for, assert_same, run_in_jittir
from tests.tvm_oracle.operators import OPERATORS, WHOLE, Variant, prim_func
from tests.tvm_oracle.schedules import SCHEDULES, scheduled, variants


def cases():
    for position, name in enumerate(SCHEDULES):
        choices = variants(name)
        for variant in random.Random(name).sample(choices, min(ROUNDS, len(choices))):
            yield pytest.param(name, variant, position % 3 == 0, id=f"{name}-{variant}")


@pytest.mark.parametrize(("name", "variant", "thorough"), list(cases()))
def test_schedule(name, variant, thorough):
    comparison.check_both_ways(scheduled(name, variant), thorough)


def check_every_depth(module):
    """Returns all the text that was run."""
    arguments = arguments_for(jittir.parse(module.script()))
    expected, stages = comparison.run_and_record(module, arguments)
    texts = [text for _, text in takewhile(lambda stage: stage[0] != "MakePackedAPI", stages)]
    funcs = {jittir.parse(text): text for text in texts}
    for func, text in funcs.items():
        assert jittir.parse(func.script()) == func
        assert_same(run_in_jittir(func, arguments), expected, text)
    assert_same(comparison.run_our_text_in_tvm(func, arguments), expected, func.script(dialect="tvm"))
    with pytest.raises(jittir.ParseError, match="before MakePackedAPI"):
        jittir.parse(dict(stages)["MakePackedAPI"])
    return "".join(texts)


@pytest.mark.parametrize(
    ("name", "variant", "constructs"),
    [
        (
            "product-register_tile",
            Variant(),
            ["T.Ramp", "T.Broadcast", "T.alloc_local", "T.parallel", "T.let"],
        ),
        ("stencil-compute_at", Variant("int32", "int64"), ["T.where", "T.alloc_buffer", ".view("]),
        ("product-rfactor", Variant("float64", symbolic=True), ["T.init", " == 0:", "T.let"]),
        ("padded-padded_input_layout", Variant("uint8"), ["T.assume"]),
    ],
    ids=str,
)
def test_every_depth_of_lowering(name, variant, constructs):
    text = check_every_depth(scheduled(name, variant))
    assert [construct for construct in constructs if construct not in text] == []


@pytest.mark.parametrize("name", [*OPERATORS, *SCHEDULES] if ROUNDS > 1 else ["argmax", "mirror_pad"])
def test_lowering(name):
    check_every_depth(
        prim_func(OPERATORS[name], Variant("int32" if name in WHOLE else "float32"))
        if name in OPERATORS
        else scheduled(name)
    )
