"""The command line, from the words typed to the files and text that come out."""

import io
import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import jittir
from jittir.cli import main
from jittir.cli.examples import example_arguments
from jittir.mlir import read
from jittir.options import Options
from tests.support.kernels import filled, function

PAD = """\
@T.prim_func
def main(x_: T.handle, y_: T.handle, fill: T.float32):
    n = T.int64()
    x = T.match_buffer(x_, (n,), "float32")
    y = T.match_buffer(y_, (n + 4,), "float32")
    for i in range(n + 4):  # größe
        y[i] = T.if_then_else(2 <= i and i < n + 2, x[i - 2], fill)
"""
ADD_AT = function("at: int32[n]; total: int32[4]", "for i in range(n):\n    total[at[i]] += 1").script()
MODULE = """\
import numpy as np, jittir
MEAN = np.array([1, 2, 3], "float32")

@jittir.jit(vectorize=False)
def planar(img, scale, border=1):
    return (np.pad(img, ((border, border), (0, 0), (0, 0))) - MEAN).transpose(2, 0, 1) * scale

def mirror(x):
    return np.pad(x, 2, "reflect"), x[::-1]

def square(x):
    return x[: min(x.shape), : min(x.shape)]

def branch(x):
    return x if x.sum() > 0 else -x

def typo(x):
    return x + nothing

def chatty(x, y):
    print("tracing")
    return x.reshape(-1, 3) + y

def label(x):
    return "text"
"""
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, text in {"pad.py": PAD, "add.py": ADD_AT, "cli_sample.py": MODULE}.items():
        Path(name).write_text(text, encoding="utf-8")

    def call(words, status=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        assert main(words.split()) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        assert not (out if status else err)
        return err if status else out

    yield call
    sys.modules.pop("cli_sample", None)


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.name != "__pycache__"}


def test_it_runs_as_a_module(cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(jittir.__file__).parents[1]), *sys.path]))
    done = subprocess.run([sys.executable, "-m", "jittir", "show"], input=b"def f(:", capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"") and done.stderr.startswith(b"<stdin>:1:7: ")
    assert cli("--version") == f"jittir {jittir.__version__}\n"
    assert "usage" in cli("", 2) and "invalid choice" in cli("frobnicate", 2)


def test_show_prints_what_the_kernel_does(cli):
    kernel = jittir.compile(PAD)
    for flags, text in {
        "": kernel.script(),
        "--after input": jittir.parse(PAD).script(),
        "--after mark-likely": kernel.script("mark_likely"),
        "--llvm": kernel.llvm_ir(),
        "--asm": kernel.asm(),
        "--explain": kernel.explain(),
        "--no-partition --threads 1": jittir.compile(PAD, partition=False, threads=1).script(),
    }.items():
        assert cli(f"show {flags} pad.py").strip() == text.strip()
    assert cli("show -", stdin=PAD.encode()) == kernel.script()
    assert "partition" in cli("show --passes").split()


def test_diffs(cli):
    diff = cli("show pad.py --diff partition")
    assert "+++ partition\n" in diff and "\n-        y[i] = T.if_then_else" in diff
    assert cli("show pad.py --diff input:hoist").startswith("--- input\n+++ hoist\n")
    assert diff in cli("show --diff pad.py")
    assert cli("show pad.py --diff partition --no-partition") == "no change\n"


def test_every_option_has_a_flag(cli):
    usage = cli("show --help")
    assert all(
        f"--{field.name.replace('_', '-')}" in usage for field in fields(Options) if not field.metadata
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_text_in_any_unicode_encoding(cli, encoding):
    assert cli("show", stdin=PAD.replace("\n", "\r\n").encode(encoding)) == cli("show pad.py")


def test_mlir_goes_to_its_reader(cli, monkeypatch):
    calls = []
    reader = SimpleNamespace(read=lambda *given: calls.append(given) or jittir.parse(PAD))
    monkeypatch.setitem(sys.modules, "jittir.mlir", reader)
    texts = ["// def f\nfunc.func @f() {}", "module {\n}", "  %0 = tensor.pad %x"]
    for text in texts:
        cli("show --after input", stdin=text.encode())
    Path("k.mlir").write_text("?")
    cli("show k.mlir --after input --function 2")
    assert calls == [*[(text, "<stdin>", None) for text in texts], ("?", "k.mlir", 2)]


def test_errors_point_at_their_place(cli):
    Path("bad.py").write_text(PAD.replace("x[i - 2]", "z[i - 2]"), encoding="utf-8")
    heading, line, caret = cli("show bad.py", 1).splitlines()
    assert heading.startswith("bad.py:7:53: ") and line[caret.index("^")] == "z"
    assert cli("show", 1, PAD.encode("cp1252")).startswith("<stdin>:6:33: the text is not UTF-8")
    for name, place, start in ("typo", ":18:16: NameError", "nothing"), ("branch", ":15:17: Python", "x.sum"):
        heading, line, caret = cli(f"show cli_sample.py:{name} f32[n]", 1).splitlines()
        assert heading.startswith(f"cli_sample.py{place}") and line[caret.index("^") :].startswith(start)
    Path("broken.py").write_text("x = = 1\n")
    assert cli("show broken.py:x", 1).startswith("broken.py:1:5: ")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("show absent.py", "absent.py: No such file"),
        pytest.param("show .", "directory", marks=pytest.mark.posix),
        ("show pad.py --after nothing", "the passes are input, normalize"),
        ("show pad.py --threads 0", "positive integer"),
        ("show pad.py u8[n]", "only a Python function"),
        ("show cli_sample.py", "as in file.py:name"),
        ("show absent_module:f", "No module named"),
        ("show cli_sample:absent", "defines no absent"),
        ("show cli_sample:MEAN", "got ndarray"),
        ("show cli_sample:mirror", "one spec for each argument"),
        ("show cli_sample:mirror f4[n]", "unknown dtype"),
        ("show cli_sample:mirror f32[n", "cannot read the spec"),
        ("show cli_sample:mirror f32[-1]", "neither a size"),
        ("show cli_sample:square f32[h,w]", "depends on the size h"),
        ("compile pad.py -o old.o --target z80", "unknown target"),
        ("compile pad.py -o old.o --name main", "give it another name"),
        ("compile pad.py pad.py -o old.o", "same name"),
        ("compile pad.py -o old.npy", "end it in .o"),
        ("run pad.py x.npy -o old.npy", "missing argument fill"),
        ("run pad.py x.npy one -o old.npy", "expected a number"),
        ("run pad.py at.npy 1 -o old.npy", "expected dtype float32"),
        ("run pad.py pad.py 1 -o old.npy", "cannot map pad.py"),
        ("run pad.py x.npy 1 -o old.npy -o more.npy", "once for each result"),
        ("run pad.py x.npy 1 z=2", "no parameter z"),
        ("run add.py at.npy old.npy", "index 9 is out of bounds"),
        ("run add.py at.npy absent.npy", "absent.npy: No such file"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(cli, words, message):
    Path("old.o").write_text("old")
    for name, array in {"x": filled(3), "at": np.int32([1, 9]), "old": np.zeros(4, "int32")}.items():
        np.save(name, array)
    before = files()
    [line] = cli(words, 1).splitlines()
    assert message in line and files() == before


def test_compile_writes_what_export_does(cli):
    cli("compile pad.py -o k.o --no-vectorize --target x86-64-v3")
    jittir.compile(PAD, vectorize=False).export("api.o", "k", "x86-64-v3")
    assert (files()["k.o"], files()["k.h"]) == (files()["api.o"], files()["api.h"])
    assert "int k(const float *x, float *y, float fill, int64_t n);" in Path("k.h").read_text()


@needs_cc
def test_several_inputs_go_into_one_library(cli):
    inputs = "cli_sample:planar u8[h,w,3] f32 border=2 pad.py cli_sample.py:mirror i16[n]"
    cli(f"compile {inputs} -o all.so --name planar --name pad --name mirror")
    library, img = jittir.load("all.so"), filled(5, 7, 3, dtype="uint8")
    plain = sys.modules["cli_sample"].planar.__wrapped__
    np.testing.assert_array_equal(library.planar(img, 0.5), plain(img, np.float32(0.5), 2))
    assert library.pad(np.float32([5]), fill=1).tolist() == [1, 1, 5, 1, 1]
    assert [part.tolist() for part in library.mirror(np.int16([1, 2, 3]))] == [
        [3, 2, 1, 2, 3, 2, 1],
        [3, 2, 1],
    ]
    assert "needs  3 <= n\n" in Path("all.h").read_text()
    with pytest.raises(ValueError, match="other sizes"):
        library.mirror(np.int16([1]))


def test_flags_override_the_options_of_a_jitted_function(cli):
    words = "show cli_sample:planar u8[h,w,3] 2.0 --explain"
    assert "scalar code only" in cli(words) and "scalar code only" not in cli(f"{words} --vectorize")
    assert "out: float32[h, h]" in cli("show cli_sample:square f32[h=3,w=8] --explain")


def test_run_maps_its_files(cli, monkeypatch):
    np.save("x.npy", x := filled(50))
    modes, open_memmap = [], np.lib.format.open_memmap

    def recording(path, mode, *rest):
        modes.append(mode)
        return open_memmap(path, mode, *rest)

    monkeypatch.setattr(np.lib.format, "open_memmap", recording)
    for words in ("x.npy -1.5 -o y.npy", "x.npy y.npy -1.5", "fill=-1.5 y=y.npy x.npy"):
        cli(f"run pad.py {words}")
        np.testing.assert_array_equal(np.load("y.npy"), np.pad(x, 2, constant_values=-1.5))
        os.remove("y.npy")
    assert modes == ["r", "w+"] * 3
    assert cli("run pad.py x.npy nan").startswith("y = array([nan, nan,")


def test_run_on_empty_and_scalar_arrays(cli):
    Path("copy.py").write_text(
        function("a: int8[n]; b: int8[n]", "for i in range(n):\n    b[i] = a[i]").script()
    )
    Path("one.py").write_text('def f(b: T.Buffer((), "int8")):\n    b[()] = 7')
    np.save("a.npy", np.int8([]))
    cli("run copy.py a.npy -o b.npy")
    cli("run one.py -o c.npy")
    assert (np.load("b.npy").tolist(), np.load("c.npy").tolist()) == ([], 7)


def test_run_updates_a_file_or_writes_its_update_elsewhere(cli):
    np.save("at.npy", np.int32([1, 1, 3]))
    np.save("total.npy", np.int32([5, 5, 5, 5]))
    cli("run add.py at.npy total.npy")
    cli("run add.py at.npy total.npy -o more.npy")
    assert (np.load("total.npy").tolist(), np.load("more.npy").tolist()) == ([5, 7, 5, 6], [5, 9, 5, 7])


def test_a_flag_reads_and_migrates_text_of_format_1(cli):
    Path("old.py").write_text(
        '@T.prim_func\ndef f(a: T.Buffer((1,), "uint8"), b: T.Buffer((1,), "int32")):\n    b[0] = a[0] * 2'
    )
    np.save("a.npy", np.uint8([255]))
    assert "--script-format 1" in cli("run old.py a.npy", 1)
    Path("new.py").write_text(cli("show old.py --script-format 1 --after input"))
    assert cli("run old.py a.npy --script-format 1") == cli("run new.py a.npy")
    assert "[254]" in cli("run new.py a.npy")


def test_run_takes_either_byte_order(cli):
    np.save("at.npy", np.array([1, 1, 3], ">i4"))
    np.save("total.npy", np.array([5, 5, 5, 300], ">i4"))
    cli("run add.py at.npy total.npy")
    assert (np.load("total.npy").tolist(), np.load("total.npy").dtype.str) == ([5, 7, 5, 301], ">i4")
    np.save("x.npy", np.array([1.5, 2], ">f4"))
    cli("run pad.py x.npy 0 -o y.npy")
    assert np.load("y.npy").tolist() == [0, 0, 1.5, 2, 0, 0]
    assert example_arguments(jittir.parse(PAD), ["x=x.npy"], {})[0].dtype == np.float32


def saved(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


UNREADABLE = [
    (b"", "is empty"),
    (saved(np.int32([1]), np.savez), "an .npz"),
    (saved(np.int32([1]), np.savez_compressed), "an .npz"),
    *[(saved(np.int32([1, 2, 3, 4]))[:end], "is truncated") for end in (3, 9, 40, -16, -1)],
    (saved(np.array([{}], object)), "pickled Python objects"),
    (b"1,2,3\n", "not a .npy file"),
    (saved(np.int32([1])).replace(b"shape", b"shade"), "header is damaged"),
]


@pytest.mark.parametrize(
    "words", ["add.py bad.npy ok.npy", "add.py ok.npy bad.npy", "cli_sample:square bad.npy"]
)
def test_run_says_what_is_wrong_with_a_file(cli, words):
    np.save("ok.npy", np.int32([0, 1, 2, 3]))
    for contents, message in UNREADABLE:
        Path("bad.npy").write_bytes(contents)
        before = files()
        [line] = cli(f"run {words} -o new.npy", 1).splitlines()
        assert "bad.npy" in line and message in line and files() == before


def test_run_a_numpy_function_over_its_own_input(cli):
    np.save("x.npy", x := np.asfortranarray(filled(4, 6)))
    cli("run cli_sample:mirror x.npy -o x.npy -o flipped")
    np.testing.assert_array_equal(np.load("x.npy"), np.pad(x, 2, "reflect"))
    np.testing.assert_array_equal(np.load("flipped"), x[::-1])


def test_bench_hands_over_the_whole_argument_list(cli, monkeypatch):
    calls = []
    monkeypatch.setattr("jittir.harness.command.run", lambda *given: calls.append(given) or 0)
    cli("bench cli_sample:planar u8[h=4,w=5,3] f32 --size w=9 --arg scale=0.5 --fastmath --rounds 9")
    [(func, options, (img, scale, out), flags)] = calls
    assert (img.shape, scale, out.shape) == ((4, 9, 3), 0.5, (3, 6, 9))
    assert options.fastmath and flags.rounds == 9
    jittir.compile(func)(img, scale, out)
    assert "no size or parameter k" in cli("bench pad.py --size k=1", 1)


def test_example_arguments_suit_their_function(cli):
    strided = PAD.replace('(n,), "float32"', '(n,), "float32", strides=(-3,)')
    np.save("at.npy", np.int32([0, 3]))
    for func, settings, shapes in [
        (jittir.parse(strided), ["n=6,fill=2"], [(6,), (10,), ()]),
        (jittir.parse(ADD_AT), ["at=at.npy"], [(2,), (4,)]),
        (function("a: uint8[n, m]; b: uint8[n]", "b[0] = a[0, 0]"), [], [(2048, 2048), (2048,)]),
    ]:
        args = example_arguments(func, settings, {})
        assert list(map(np.shape, args)) == shapes
        jittir.compile(func)(*args)


def test_cache(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("JITTIR_CACHE_DIR", str(tmp_path / "cache"))
    cli("show pad.py --no-cache")
    assert "entries: 0" in cli("cache info")
    cli("show pad.py")
    assert "entries: 0" not in cli("cache") and "removed: 0" not in cli("cache clear")
    assert "entries: 0" in cli("cache")


SLICE = """
func.func @f(%a: tensor<?x?xf32>, %at: index, %n: index, %m: index) -> tensor<2x?xf32> {
  %0 = tensor.extract_slice %a[0, %at] [%n, %m] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
  %1 = tensor.cast %0 : tensor<?x?xf32> to tensor<2x?xf32>
  return %1 : tensor<2x?xf32>
}"""


def test_example_arguments_meet_what_the_function_asserts():
    thirds = function("a: uint8[n]; k: int32", "assert n % 3 == 0\nassert 5 <= k\na[0] = 1")
    for func, settings in [
        (thirds, []),
        (read(SLICE), []),
        (read(SLICE), ["a_size1=8"]),
        (read(SLICE), ["at=5000"]),
    ]:
        arguments = example_arguments(func, settings, {})
        jittir.compile(func)(*arguments)
        assert all(np.size(argument) for argument in arguments)
    with pytest.raises(ValueError, match="cannot make up values for which"):
        example_arguments(read(SLICE), ["a_size1=8", "at=9"], {})


@pytest.mark.parametrize("number", ["-1e3", "-inf", "-2", "-.5"])
def test_a_negative_number_is_no_flag(cli, number):
    np.save("x.npy", filled(3))
    cli(f"run pad.py x.npy {number} -o y.npy")
    assert np.load("y.npy")[0] == float(number)


def test_no_output_replaces_the_program(cli):
    np.save("x.npy", filled(3))
    for name in ("k.h", "k.txt"):
        shutil.copy("pad.py", name)
    before = files()
    for words in [
        "run pad.py x.npy 1 -o ./pad.py",
        "run cli_sample:square x.npy -o cli_sample.py",
        "compile k.h -o k.o",
        "bench k.txt --json k.txt",
    ]:
        assert "would overwrite the input" in cli(words, 1)
    assert files() == before


def test_what_the_users_code_prints_stays_out_of_the_output(cli, capsys):
    assert main(["show", "cli_sample:chatty", "f32[6]", "f32[3]"]) == 0
    out, err = capsys.readouterr()
    assert jittir.parse(out).name == "chatty" and "tracing" not in out and err == "tracing\n"


def test_specs_that_cannot_work_are_explained(cli):
    assert "give equal sizes one name" in cli("show cli_sample:chatty f32[n] f32[m]", 1)
    assert "must return arrays" in cli("show cli_sample:label f32[n]", 1)
    assert "overflows 64 bits" in cli("compile numpy:negative f32[9999999999,9999999999] -o k.o", 1)


@pytest.mark.parametrize("text", [PAD, SLICE], ids=["tvmscript", "mlir"])
def test_pasted_text_means_the_same(cli, text):
    def shown(pasted):
        return cli("show --after input", stdin=pasted.encode()).partition("assert")[0]

    coloured = re.sub(r"\b(def|func|for|return)\b", "\x1b[38;5;28;01m\\1\x1b[39;00m", text)
    page = f"```python\nimport numpy as np\ndef helper(x):\n    return x\n```\n\nThen:\n\n```\n{text}\n```\n"
    for pasted in (coloured, page, "\u200b" + text.lstrip()):
        assert shown(pasted) == shown(text)


def test_mlir_that_cannot_be_read_says_why(cli):
    assert "must start its line" in cli("show", 1, SLICE.replace("\n", "\n> ").encode())
    assert "bytecode" in cli("show", 1, b"ML\xefR\x0dMLIR")
