"""Blocks, and which stages are fused."""

import numpy as np
import pytest

import jittir
from jittir import passes
from jittir.analysis.coverage import fully_written
from jittir.ir.node import Trait
from tests.support.kernels import assert_matches_interpreter, filled, function, loops, lowered, temporaries


def stage(name, extents, value, allocate=True):
    axes = ", ".join("ij"[: len(extents)])
    header = (
        f"for {axes} in T.grid{tuple(extents)}:" if len(extents) > 1 else f"for i in range({extents[0]}):"
    )
    allocation = f"{name} = T.alloc_buffer({tuple(extents)}, 'float32')\n" * allocate
    return f"{allocation}{header}\n    {name}[{axes}] = {value}\n"


def test_pad_tile_compute_untile_crop_is_one_plain_loop():
    body = (
        stage("Padded", [48], "T.if_then_else(i < 43, A[i], T.float32(0))")
        + stage("Tiled", [8, 6], "Padded[i * 6 + j]")
        + stage("Wide", [8, 8], "T.if_then_else(j < 6, Tiled[i, j], T.float32(0))")
        + stage("Result", [8, 8], "Wide[i, j] * T.float32(3)")
        + "T.assume(j < 6 or Result[i, j] == 0)\n"
        + stage("Narrow", [8, 6], "Result[i, j]")
        + stage("Flat", [48], "Narrow[i // 6, i % 6]")
        + stage("B", [43], "Flat[i]", allocate=False)
    )
    parameters = "A: float32[43]; B: float32[43]"
    func = function(parameters, body)
    assert lowered(func, "hoist") == function(
        parameters, stage("B", [43], "A[i] * T.float32(3)", allocate=False)
    )
    assert len(loops(lowered(func))) == 1
    assert len(temporaries(lowered(func, fuse=False))) == 6
    np.testing.assert_array_equal(jittir.compile(func)(filled(43)), filled(43) * 3)


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        (stage("P", [40], "T.exp(A[i])") + stage("B", [36], "P[i] + P[i + 2] + P[i + 4]", False), ["P"]),
        (stage("P", [40], "A[i] * T.float32(2)") + stage("B", [36], "P[i] + P[i + 2] + P[i + 4]", False), []),
        (stage("P", [40], "A[39 - i]") + stage("A", [40], "P[i]", False), ["P"]),
        (stage("P", [40], "A[i]") + "A[3] = 0\n" + stage("B", [36], "P[i]", False), ["P"]),
        (stage("P", [40], "A[i]") + "P[3] = 0\n" + stage("B", [36], "P[i]", False), ["P"]),
    ],
    ids=["costly", "cheap", "in place", "input changes", "written twice"],
)
def test_a_stage_stays_where_inlining_would_be_slow_or_wrong(body, kept):
    func = function("A: float32[40]; B: float32[36]", body)
    assert temporaries(passes.fuse(func)) == kept
    arrays = [filled(40) / 50, filled(36)]
    expected = [array.copy() for array in arrays]
    jittir.compile(func)(*arrays)
    jittir.compile(func, fuse=False)(*expected)
    np.testing.assert_array_equal(np.concatenate(arrays), np.concatenate(expected))


WINDOW = """
    for x, r in T.grid(30, {window}):
        with T.block("sum"):
            i, j = T.axis.remap("SR", [x, r])
            with T.init():
                B[i] = T.float32(0)
            B[i] += A[i + j]"""


@pytest.mark.parametrize(("window", "loop_count"), [(5, 1), (50, 2)])
def test_a_reduction_loses_its_init_test(window, loop_count):
    func = function("A: float32[80]; B: float32[30]", WINDOW.format(window=window))
    result = lowered(func, "arrange_loops")
    assert len(loops(result)) == loop_count and not result.body.traits & Trait.TEST
    assert_matches_interpreter(jittir.compile(func), func, filled(80) / 7, filled(30))


def test_blocks_dissolve_into_their_bindings():
    block = """
        for o, t in T.grid(3, 4):
            with T.block("b"):
                v = T.axis.spatial(10, o * 4 + t)
                T.where(o * 4 + t < 10)
                B[v] = 1"""
    plain = "for o, t in T.grid(3, 4):\n    if o * 4 + t < 10:\n        B[o * 4 + t] = 1"
    assert passes.blocks_to_opaque(function("B: int32[10]", block)) == function("B: int32[10]", plain)


def test_a_block_that_still_has_an_init_is_refused():
    with pytest.raises(jittir.CompileError, match="init"):
        passes.blocks_to_opaque(function("A: float32[80]; B: float32[30]", WINDOW.format(window=5)))


def test_a_block_variable_in_its_own_predicate_is_refused():
    body = """
        for i in range(4):
            with T.block("b"):
                v = T.axis.spatial(4, i)
                T.where(v < 3)
                B[v] = 1"""
    with pytest.raises(jittir.CompileError, match="block variable v"):
        jittir.compile(function("B: int32[4]", body))


@pytest.mark.parametrize(
    ("body", "is_full"),
    [
        ("for i, j in T.grid(n, 6):\n    B[i, j] = 1", True),
        ("for i, o, t in T.grid(n, 2, 4):\n    if o * 4 + t < 6:\n        B[i, o * 4 + t] = 1", True),
        ("for i, j in T.grid(n, 5):\n    B[i, j] = 1", False),
        ("for i, j in T.grid(n, 3):\n    B[i, j * 2] = 1", False),
        ("for i, j in T.grid(n, 6):\n    if i != j:\n        B[i, j] = 1", False),
        ("for i, j, r in T.grid(n, 6, k):\n    B[i, j] = 1", False),
        ("for i in range(n):\n    B[i, i] = 1", False),
    ],
)
def test_only_an_output_that_is_written_in_full_goes_uncleared(body, is_full):
    assert bool(fully_written(function("B: int32[n, 6]; k: int32", body))) is is_full


def test_a_false_assumption_is_reported_and_a_true_one_is_used():
    body = "T.assume({})\nfor i in range(n):\n    B[i] = T.if_then_else(n > 4, 1, 2)"
    assert (
        not lowered(function("B: int32[n]", body.format("n >= 8")), "simplify").body.statements[1].traits
        & Trait.TEST
    )
    assert "provably false" in jittir.compile(function("B: int32[n]", body.format("n < 0"))).explain()


@pytest.mark.parametrize("moved", [lambda x: np.pad(x, 9), np.rot90])
def test_a_pad_or_a_turn_is_stored_for_a_gather(moved):
    def function(x, columns):
        return moved(x)[:, columns] + 1

    x, columns = filled(80, 90, dtype="uint8"), np.arange(64, dtype=np.int32) * 5 // 4
    jitted = jittir.jit(function)
    np.testing.assert_array_equal(jitted(x, columns), function(x, columns))
    assert "it is gathered from" in jitted.explain(x, columns)


def test_a_choice_by_data_is_stored_rather_than_its_mask_and_sides():
    def smoothed_choice(x):
        chosen = np.where(x[:, 1:] > x[:, :-1] * 2, x[:, 1:] * x[:, :-1] - 1, x[:, :-1] / 3)
        return chosen[:-2] + chosen[1:-1] + chosen[2:]

    kernel = jittir.jit(smoothed_choice).kernel(np.ones((40, 50), np.float32))
    assert temporaries(jittir.parse(kernel.script("fuse"))) == ["where"]


def test_an_update_that_uses_a_loop_variable_inside_its_block_reads_the_old_contents():
    body = """
    S = T.alloc_buffer((6, 6), "float32")
    for i, j in T.grid(6, 6):
        S[i, j] = X[i, j] + 1
    for i in range(5):
        with T.block("diagonal"):
            vi = T.axis.spatial(5, i)
            X[vi + 1, i + 1] = S[vi, i]
    """
    func = function("X: float32[6, 6]", body)
    assert_matches_interpreter(jittir.compile(func), func, filled(6, 6))
