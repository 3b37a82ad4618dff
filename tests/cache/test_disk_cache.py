import errno
import os
import signal
import stat
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import jittir
import jittir.driver.variant
from jittir.codegen.backend import object_code
from jittir.codegen.target import resolve_target
from jittir.cost.machine import Machine
from jittir.ir.index import IndexVar
from jittir.options import Options
from jittir.runtime import cache
from jittir.runtime.cache import key as cache_key
from jittir.runtime.cache.folder import Folder
from tests.support.kernels import filled, function

ROOT = Path(__file__).parents[2]
X = filled(40)


def shift(by=1, name="A"):
    return function(
        f"{name}: float32[n]; B: float32[n]", f"for i in range(n):\n    B[i] = {name}[i] + T.float32({by})"
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JITTIR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("JITTIR_CACHE_SIZE", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def lowerings(monkeypatch):
    """The functions that the passes have run on."""
    seen, lower = [], jittir.driver.variant.lower
    monkeypatch.setattr(
        jittir.driver.variant, "lower", lambda func, *rest: seen.append(func) or lower(func, *rest)
    )
    return seen


def assert_shifts(**options):
    np.testing.assert_array_equal(jittir.compile(shift(), **options)(X), X + 1)


def test_a_hit_runs_no_pass_until_the_ir_is_asked_for(lowerings):
    first = jittir.compile(shift())
    second = jittir.compile(shift())
    np.testing.assert_array_equal(second(X), X + 1)
    assert len(lowerings) == 1
    assert (second.script(), second.asm(), second.explain()) == (first.script(), first.asm(), first.explain())
    assert len(lowerings) == 2


def test_each_arrangement_has_its_own_entry(lowerings):
    for _ in range(2):
        kernel = jittir.compile(shift())
        np.testing.assert_array_equal(kernel(X[::-2]), X[::-2] + 1)
        shared = np.zeros(40, "float32")
        kernel(shared[:-1], shared[1:])
        np.testing.assert_array_equal(shared, np.arange(40))
        assert len(lowerings) == 3


def test_messages_survive_and_use_the_names_of_their_own_function(lowerings):
    for name in ("left", "right", "left"):
        gather = function(f"{name}: float32[n]; k: int32; B: float32[1]", f"B[0] = {name}[k]")
        with pytest.raises(IndexError, match=f"77.*{name}|{name}.*77"):
            jittir.compile(gather)(X, 77)
    assert len(lowerings) == 2


def test_the_option_turns_off_both_reading_and_writing(folder, lowerings):
    assert_shifts(cache=False)
    assert not folder.exists()
    assert_shifts()
    assert_shifts(cache=False)
    assert len(lowerings) == 3


def test_the_thread_count_is_part_of_the_key(monkeypatch, lowerings):
    for count in "131":
        monkeypatch.setenv("JITTIR_NUM_THREADS", count)
        assert_shifts()
    assert len(lowerings) == 2


def test_keys_differ_for_whatever_could_change_the_code():
    host, i, twin = resolve_target(), IndexVar("i"), IndexVar("i")
    flags = [field for field in fields(Options) if isinstance(field.default, bool)]
    inputs = [
        *[shift(by) for by in ("0.0", "-0.0", 1, 2)],
        shift(name="Z"),
        replace(shift(), name="g"),
        *[Options(**{flag.name: not flag.default}) for flag in flags],
        *[Options(), Options(threads=2), Options(machine=Machine(cache_bytes=1))],
        *[host, replace(host, features=host.features + ",+x"), replace(host, cpu="other")],
        *[(i, i), (i, twin), 1, 1 << 20000, True, 1.0, "1", b"1", (1,), ("a,b",), ("a", "b")],
    ]
    assert len({cache_key.cache_key(value) for value in inputs}) == len(inputs)
    assert cache_key.cache_key(shift()) == cache_key.cache_key(shift())


@pytest.mark.parametrize(
    "owner, name, value",
    [
        (cache_key, "__version__", "99"),
        (np, "__version__", "99"),
        (sys, "version", "99"),
        ("llvmlite.binding", "llvm_version_info", (99, 0, 0)),
        (cache_key, "_SOURCES", b"edited"),
    ],
)
def test_keys_differ_between_compilers(monkeypatch, owner, name, value):
    before = cache_key.cache_key(1)
    monkeypatch.setattr(cache_key, "_compiler", cache_key._compiler.__wrapped__)
    assert cache_key.cache_key(1) == before
    monkeypatch.setattr(sys.modules.get(owner, owner), name, value)
    assert cache_key.cache_key(1) != before


@pytest.mark.posix
def test_editing_a_source_file_changes_the_fingerprint(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "linked").symlink_to(tmp_path / "real")
    source, seen = tmp_path / "real" / "a.py", set()
    for text, time in [("a", 1), ("b", 2), ("bb", 2), ("bb", 2)]:
        source.write_text(text)
        os.utime(source, ns=(time, time))
        seen.add(cache_key.source_fingerprint(str(tmp_path / "package")))
    assert len(seen) == 3


@pytest.mark.parametrize("package", ["jittir.codegen", "jittir.runtime"])
def test_the_fingerprint_covers_a_package_that_is_installed_elsewhere(tmp_path, monkeypatch, package):
    monkeypatch.setattr(sys.modules[package], "__path__", [str(tmp_path)])
    before = cache_key.source_fingerprint(*cache_key.source_folders())
    (tmp_path / "a.py").write_text("a")
    assert cache_key.source_fingerprint(*cache_key.source_folders()) != before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:20],
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:],
    ],
)
def test_a_damaged_entry_costs_one_compile(folder, lowerings, damage):
    jittir.compile(shift())
    for entry in folder.glob("*.jittir"):
        entry.write_bytes(damage(entry.read_bytes()))
    assert_shifts()
    assert_shifts()
    assert len(lowerings) == 2


@pytest.mark.posix
def test_an_entry_under_another_key_or_of_another_kind_is_a_miss(folder):
    store, keys = Folder(str(folder), 1 << 20), [bytes([k]) * 32 for k in range(4)]
    paths = [folder / f"{key.hex()}.jittir" for key in keys]
    store.write(keys[0], b"code")
    os.link(paths[0], paths[1])
    os.mkfifo(paths[2])
    paths[3].mkdir()
    assert [store.read(key) for key in keys] == [b"code", None, None, None]
    paths[0].chmod(0o666)
    assert store.read(keys[0]) is None


def test_a_full_disk_leaves_nothing_behind(folder):
    resource = pytest.importorskip("resource")
    jittir.compile(shift(2))(X)
    before = set(folder.iterdir())
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert_shifts()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert set(folder.iterdir()) == before


def test_a_read_only_disk_is_still_read(monkeypatch, lowerings):
    def refuse(*args, **kwargs):
        raise OSError(errno.EROFS, "read-only")

    jittir.compile(shift())
    real_open = os.open
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(os, "open", lambda *args: refuse() if args[1] & os.O_WRONLY else real_open(*args))
    assert_shifts()
    assert len(lowerings) == 1
    np.testing.assert_array_equal(jittir.compile(shift(2))(X), X + 2)


def test_a_file_in_place_of_the_folder_is_left_alone(folder):
    folder.write_text("mine")
    folder.chmod(0o600)
    assert_shifts()
    assert (cache.info().entries, cache.clear(), folder.read_text()) == (0, 0, "mine")


@pytest.mark.posix
def test_everything_is_private_whatever_the_umask(folder):
    umask = os.umask(0)
    try:
        assert_shifts()
    finally:
        os.umask(umask)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}


@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777, None])
@pytest.mark.posix
def test_a_folder_that_others_control_is_refused(folder, lowerings, monkeypatch, mode):
    assert_shifts()
    if mode is None:
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    else:
        folder.chmod(mode)
    with pytest.warns(UserWarning, match="not using the cache folder"):
        assert_shifts()
    assert len(lowerings) == 2
    assert "user" in cache.info().problem


def test_the_size_is_bounded_and_what_is_used_stays(monkeypatch):
    monkeypatch.setenv("JITTIR_CACHE_SIZE", "64K")
    favourite = cache.cached(lambda: os.urandom(5000), Options(), "favourite")
    for k in range(40):
        for file in Path(cache.info().path).glob("*.jittir"):  # Clocks can be coarse.
            os.utime(file, (0, file.stat().st_mtime - 10))
        assert cache.cached(lambda: b"evicted", Options(), "favourite") == favourite
        cache.cached(lambda: bytes(7000), Options(), k)
        assert 0 < cache.info().size <= 64 << 10
    before = cache.info()
    assert cache.cached(lambda: bytes(1 << 20), Options(), "too large") == bytes(1 << 20)
    assert cache.info() == before


def test_a_bad_size_is_named(monkeypatch):
    monkeypatch.setenv("JITTIR_CACHE_SIZE", "lots")
    with pytest.raises(ValueError, match=r"JITTIR_CACHE_SIZE.*'lots'"):
        jittir.compile(shift())


def test_clear_removes_only_entries(folder):
    assert (cache.info().entries, cache.clear()) == (0, 0)
    for k in range(3):
        cache.cached(bytes, Options(), k)
    (folder / "notes.jittir").write_text("mine")
    assert cache.info().entries == 3
    assert cache.clear() == 3
    assert [file.name for file in folder.iterdir()] == ["notes.jittir"]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG")
def test_the_default_folder_is_the_platforms(monkeypatch, tmp_path):
    monkeypatch.delenv("JITTIR_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    for xdg, expected in [(tmp_path / "x", "x/jittir"), ("relative", ".cache/jittir")]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(xdg))
        assert cache.info().path == str(tmp_path / expected)


def test_any_module_can_be_cached(monkeypatch):
    target = resolve_target()
    modules = [jittir.compile(shift(by))._family.contiguous.module for by in (1, 2)]
    expected = [object_code(module, target, Options()) for module in modules]
    for _ in range(2):
        assert [cache.cached_object_code(module, target, Options()) for module in modules] == expected
        monkeypatch.setattr(cache, "object_code", None)


RACE = """
import multiprocessing, sys
import numpy as np, jittir, jittir.kernel

def race(barrier):
    barrier.wait()
    for _ in range(3):
        assert jittir.compile(sys.argv[1])(np.zeros(9, "float32")).tolist() == [1] * 9

context = multiprocessing.get_context("fork")
barrier = context.Barrier(8)
racers = [context.Process(target=race, args=(barrier,)) for _ in range(8)]
[racer.start() for racer in racers]
[racer.join() for racer in racers]
assert [racer.exitcode for racer in racers] == [0] * 8
jittir.driver.variant.lower = None
race(context.Barrier(1))
"""


@pytest.mark.posix
def test_racing_processes_leave_an_entry_that_another_can_use(folder):
    subprocess.run([sys.executable, "-c", RACE, shift().script()], cwd=ROOT, check=True, timeout=120)
    assert not list(folder.glob("*.tmp"))


def test_keys_are_the_same_in_another_process():
    script = (
        "import jittir, sys; from jittir.runtime.cache import key as k; k._compiler = bytes;"
        "print(k.cache_key(jittir.parse(sys.argv[1])).hex())"
    )
    keys = {
        subprocess.check_output(
            [sys.executable, "-c", script, shift().script()],
            cwd=ROOT,
            env={**os.environ, "PYTHONHASHSEED": seed},
        )
        for seed in "12"
    }
    assert len(keys) == 1
