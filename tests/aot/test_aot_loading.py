"""`jittir.load`."""

import json
import os
import sys
from dataclasses import replace

import numpy as np
import pytest

import jittir
from tests.aot.exported import GATHER, PAD, needs, padded, run
from tests.support.kernels import assert_matches_interpreter, filled, function

pytestmark = needs("cc")

MIXED = function(
    "a: float16[n]; total: float64[1]; half: float16; on: bool; k: int8; big: uint64; out: float16[n + 2]",
    """
    for i in range(n):
        out[i] = T.Select(on, a[i] * half, a[i])
        total[0] += T.exp(T.float64(k)) + T.float64(big)
    """,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("loading") / "all.so"
    jittir.export(path, {"pad": jittir.compile(PAD), "gather": GATHER, "mixed": MIXED})
    return path


def test_calls_match_the_interpreter(path):
    library = jittir.load(path)
    assert sorted(library) == ["gather", "mixed", "pad"]
    assert_matches_interpreter(library.pad, PAD, filled(5, 37), filled(5, 41), 2.5)
    a, total = filled(19, dtype="float16"), np.ones(1)
    assert_matches_interpreter(
        library["mixed"], MIXED, a, total, 0.5, True, -3, 2**63, filled(21, dtype="f2")
    )
    out = library.mixed(a, total, 0.5, False, 0, 0)
    np.testing.assert_array_equal(out, np.pad(a, (0, 2)))


def test_any_layout_is_taken(path):
    x, y = filled(9, 6).T[::-1], np.zeros((6, 26), "float32")
    jittir.load(path).pad(x, y[:, ::2], fill=3)
    np.testing.assert_array_equal(y[:, ::2], padded(x, 3))
    assert not y[:, 1::2].any()


def test_errors_are_those_of_a_kernel(path):
    loaded, kernel = jittir.load(path).gather, jittir.compile(replace(GATHER, name="gather"))
    table, at = np.arange(4, dtype="int32"), np.array([1, 9], "int32")
    for arguments in [
        (table, at),
        (table.astype("f4"), at),
        (table[None], at),
        (table, at, table.copy()),
        (table, at, np.broadcast_to(at, 2)),
        (table,),
        ([1], at),
    ]:
        with pytest.raises((TypeError, ValueError, IndexError)) as expected:
            kernel(*arguments)
        with pytest.raises(expected.type) as actual:
            loaded(*arguments)
        assert str(actual.value) == str(expected.value)
    with pytest.raises(ValueError, match="at and out overlap"):
        loaded(table, at, at)


def test_two_maps_of_one_file_overlap(path, tmp_path):
    gather, table = jittir.load(path).gather, np.arange(4, dtype="int32")
    np.array([3, 2, 1, 0], "int32").tofile(tmp_path / "at")
    at, out = (np.memmap(tmp_path / "at", "int32", "r+") for _ in range(2))
    with pytest.raises(ValueError, match="at and out overlap"):
        gather(table, np.asarray(at)[:2], out[1:3])
    gather(table, at[:2], out[2:])
    assert at.tolist() == [3, 2, 3, 2]


def test_llvm_is_not_imported(path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    code = (
        "import sys, numpy, jittir; sys.modules['llvmlite'] = None\n"
        "print(jittir.load(sys.argv[1]).pad(numpy.ones((1, 1), 'f4'), fill=0))"
    )
    assert run(sys.executable, "-c", code, path) == "[[0. 0. 1. 0. 0.]]\n"


def test_a_library_exported_again_loads_afresh(tmp_path):
    libraries = []
    for value in (1, 2):
        jittir.export(tmp_path / "k.so", {"k": function("out: int32[1]", f"out[0] = {value}")})
        libraries.append(jittir.load(tmp_path / "k.so"))
    assert [library()[0] for library in libraries] == [1, 2]


def test_a_library_linked_by_hand_loads(tmp_path):
    for name, func in ("pad", PAD), ("gather", GATHER):
        jittir.export(tmp_path / f"{name}.o", {name: func})
    run("cc", "-shared", "-s", "pad.o", "gather.o", "-o", "both.so", cwd=tmp_path)
    library = jittir.load(tmp_path / "both.so")
    np.testing.assert_array_equal(library.pad(filled(2, 3), fill=1), padded(filled(2, 3), 1))
    with pytest.raises(TypeError, match="pad, gather"):
        library()
    with pytest.raises(ValueError, match=r"export a \.so"):
        jittir.load(tmp_path / "pad.o")


def test_format_1_stays_readable(tmp_path):
    """Spelled out here, so that no change to the writer can change it."""
    about = {
        "version": 1,
        "name": "k",
        "entry": "k_jittir_call",
        "details": 8,
        "signature": "@T.prim_func\ndef k(a_handle: T.handle, b_handle: T.handle):\n    n = T.int64()\n"
        '    a = T.match_buffer(a_handle, (n,), "int32")\n    b = T.match_buffer(b_handle, (n,), "int32")\n'
        "    T.evaluate(0)\n",
        "written": [1],
        "optional": [1],
        "overwritten": [],
        "failures": [["IndexError", ["too long: ", None]]],
    }
    (tmp_path / "k.c").write_text(
        f'const char k_jittir_about[] = "\\377jittir kernel\\377" {json.dumps(json.dumps(about))};\n'
        "int k_jittir_call(int *a, int *b, long n, long *details) { *b = *a; *details = n; return n > 2; }"
    )
    run("cc", "-shared", "-fPIC", "k.c", "-o", "k.so", cwd=tmp_path)
    library = jittir.load(tmp_path / "k.so")
    assert library(np.array([4, 5], "int32")).tolist() == [4, 0]
    with pytest.raises(IndexError, match="too long: 3"):
        library(np.zeros(3, "int32"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) * 3 // 4], "truncated"),
        (lambda data: b"", "no kernel"),
        (lambda data: data.replace(b'"version":1', b'"version":9'), "newer jittir"),
        (lambda data: data.replace(b'"written"', b'"writte_"'), "damaged"),
        (lambda data: data[:18] + b"\xf3\0" + data[20:], "for this machine"),
    ],
)
def test_a_bad_file_names_its_fault(path, tmp_path, damage, message):
    (tmp_path / "bad.so").write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        jittir.load(tmp_path / "bad.so")
