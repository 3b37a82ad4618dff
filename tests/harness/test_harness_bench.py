"""`bench` from Python and from the command line. Nothing here depends on how long anything takes."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import jittir
from jittir import tir as T
from jittir.calling.signature import Signature
from jittir.cli import main
from jittir.harness import building
from jittir.harness.estimates import Speedup
from jittir.harness.workspace import Workspace
from jittir.kernel import Kernel

BRIEFLY = {"rounds": 8, "quiet": True}
PAD = """
@T.prim_func
def pad(a: T.handle, b: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n,), "float32")
    B = T.match_buffer(b, (n + 2,), "float32")
    for i in range(n + 2):
        B[i] = T.if_then_else(1 <= i <= n, A[i - 1], T.float32(0))
"""


@T.prim_func
def accumulate(A: T.Buffer((40,), "int32"), B: T.Buffer((40,), "int32")):
    for i in range(40):
        assert B[i] < 1000
        B[i] = B[i] + A[i] + 500


@pytest.fixture(scope="module")
def result():
    return jittir.compile(PAD, threads=1).bench(np.ones(98, np.float32), **BRIEFLY)


def test_rows(result):
    ladder = ["everything off", "partition alone", "hoist alone", "partition + hoist", "full pipeline"]
    less = [
        f"without {name}" for name in ("partition", "hoist", "hoist_layout", "fuse", "strips", "vectorize")
    ]
    unoptimized = [f"{name}, LLVM off" for name in ladder + less[:2]]
    assert [row.label for row in result] == [*ladder, *less, "full pipeline again", *unoptimized]
    assert (result.traffic_bytes, result.output_elements) == (4 * 198, 100)
    assert (result["everything off"].conditions_per_element, result["everything off"].loop_bodies) == (2, 1)
    assert result["partition alone"].conditions_per_element < 0.1
    assert 0 < result["everything off"].code_bytes < result["full pipeline"].code_bytes
    for row in result:
        assert len(row.samples) == 8 and row.seconds.median == np.median(row.samples)
        assert row.llvm_opt or not row.llvm_ran
    with pytest.raises(KeyError, match="everything off"):
        result["nothing"]


def test_the_same_code_shares_samples_but_the_control_does_not(result):
    full, unfused = result["full pipeline"], result["without fuse"]
    assert (unfused.same_code_as, unfused.samples) == ("full pipeline", full.samples)
    assert unfused.speedup == (1, 1, 1, "no difference")
    assert result["full pipeline again"].same_code_as is None
    assert result["full pipeline again"].samples != full.samples


def test_the_table_tells_of_slowdowns_and_keeps_names_as_text(result):
    changes = {
        "without hoist": Speedup(1.5, 1.4, 1.6, "faster"),
        "hoist alone": Speedup(0.25, 0.2, 0.3, "slower"),
        "full pipeline again": Speedup(1.1, 1.05, 1.2, "faster"),
    }
    rows = [
        replace(r, speedup=changes[r.label], same_code_as=None) if r.label in changes else r for r in result
    ]
    text = str(replace(result, kernel="[/bold]:smile:", rows=tuple(rows)))
    assert text.startswith("[/bold]:smile:(A: float32[98], B: float32[100])")
    assert "4.00x slower" in text and "same code" in text and "distrust" in text
    assert "hoist slows this kernel down: it is 1.50x faster with hoist=False" in text


def test_json_and_csv(result):
    data = json.loads(result.to_json())
    assert (data["format"], data["version"]) == ("jittir-bench", 1)
    lines = list(csv.DictReader(result.to_csv().splitlines()))
    for row, record, line in zip(result, data["rows"], lines, strict=True):
        assert record["samples"] == list(row.samples)
        assert record["seconds"]["high"] == float(line["seconds_high"]) == row.seconds.high
        assert line["speedup_verdict"] == (row.speedup.verdict if row.speedup else "")


def test_plot(result, tmp_path):
    pytest.importorskip("matplotlib")
    replace(result, kernel=r"$\bad{$").plot(tmp_path / "times.png")
    assert (tmp_path / "times.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="image format"):
        result.plot(tmp_path / "times.txt")


def test_every_call_of_an_accumulating_kernel_starts_from_the_users_values():
    """A third call on what the others left would fail the kernel's assertion."""
    a, b = np.arange(40, dtype=np.int32), np.arange(80, dtype=np.int32)
    assert jittir.compile(accumulate).bench(a, b[::-2], **BRIEFLY).traffic_bytes == 3 * 160
    assert a.tolist() == list(range(40)) and b.tolist() == list(range(80))


def test_the_workspace_keeps_strides_alignment_and_overlap():
    memory = np.arange(100, dtype=np.int32)
    workspace = Workspace(Signature(accumulate), (memory[3:43], memory[85:5:-2]))
    a, b = workspace.values
    assert not np.shares_memory(b, memory) and b.strides == (-8,)
    assert (a.ctypes.data - memory.ctypes.data) % 4096 == 12 and b.ctypes.data - a.ctypes.data == 82 * 4
    b[:] = 0
    workspace.restore_state()
    assert a.tolist() == memory[3:43].tolist() and b.tolist() == memory[85:5:-2].tolist()


@pytest.mark.parametrize(
    ("found", "expected", "exact", "agrees"),
    [
        (np.nan, -np.nan, True, True),
        (0.0, -0.0, True, False),
        (1.0, 1.000001, True, False),
        (1.0, 1.000001, False, True),
        (1.0, 1.1, False, False),
        (1.0, np.inf, False, False),
    ],
)
def test_what_counts_as_agreeing(found, expected, exact, agrees):
    workspace = Workspace(Signature(jittir.parse(PAD)), [np.ones(1, np.float32)])
    workspace.values[1][:] = found
    assert (workspace.difference({1: np.full(3, expected, np.float32)}, exact=exact) is None) == agrees


@pytest.mark.parametrize(
    ("source", "fault", "dtype", "sizes"),
    [
        (PAD, ("range(n + 2)", "range(n + 1)"), "float32", (5, 7)),
        (accumulate.script(), ("500", "501"), "int32", (40, 40)),
    ],
    ids=["skips an output that is already right", "accumulates wrongly"],
)
def test_a_wrong_variant_is_caught(monkeypatch, source, fault, dtype, sizes):
    wrong = jittir.parse(source.replace(*fault))
    monkeypatch.setattr(
        building, "Executable", lambda func, options: Kernel(wrong if options.hoist else func, options)
    )
    with pytest.raises(jittir.InternalError, match=r"disagree: B\[\d\] is .* for 'hoist alone'"):
        jittir.compile(source).bench(*[np.zeros(size, dtype) for size in sizes], **BRIEFLY)


def test_a_jitted_method_leaves_out_alone_and_counts_only_what_it_reads(capsys):
    class Camera:
        @jittir.jit
        def window(self, x, gain):
            return x[10:20, :8] * gain

    out = np.full((10, 8), 7, np.float32)
    result = Camera().window.bench(np.ones((100, 100), np.float32), gain=2.0, out=out, rounds=8)
    assert result.traffic_bytes == 2 * out.nbytes and (out == 7).all()
    printed = capsys.readouterr()
    assert printed.out.split() == str(result).split() and not printed.err


def test_empty_arrays():
    result = jittir.jit(lambda x: x + 1).bench(np.ones((0, 3)), **BRIEFLY)
    assert json.loads(result.to_json())["rows"][0]["conditions_per_element"] is None
    assert "?" in str(result)


@pytest.mark.parametrize("settings", [{"rounds": 3}, {"rounds": 9.5}, {"seconds": 0}, {"seconds": np.nan}])
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        jittir.compile(PAD).bench(np.ones(3, np.float32), **settings)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pad.py").write_text(PAD)
    return tmp_path


def test_the_command_prints_json_and_writes_csv(folder, capsys):
    assert main(["bench", "pad.py", "--size", "n=30", "--rounds", "8", "--csv", "rows.csv", "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["output_elements"] == 32
    assert len((folder / "rows.csv").read_text().splitlines()) == len(data["rows"]) + 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--json --csv", "both"),
        ("--json pad.py", "overwrite"),
        ("--json missing/rows.json", "missing"),
        ("--json rows.json --rounds 2", "at least 8"),
    ],
)
def test_the_command_refuses_bad_flags_and_writes_nothing(folder, capsys, flags, message):
    assert main(["bench", "pad.py", *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in folder.iterdir()] == ["pad.py"] and (folder / "pad.py").read_text() == PAD
