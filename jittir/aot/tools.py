"""From an object to a static or shared library, through the system's archiver and linker."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from jittir.codegen.target import Target, resolve_target
from jittir.errors import CompileError

_OUTPUT = "library.out"


def archiver(target: Target) -> list[str]:
    """The command that makes a static library, with no dates or owners in it."""
    names = [f"{_prefix(target)}ar", "llvm-ar"]
    if target.object_format == resolve_target().object_format:
        names.append("ar")
    flags = "rcs" if target.object_format == "Mach-O" else "rcsD"
    return [*_find("AR", names, f"a static library for {target.triple} needs an archiver"), flags, _OUTPUT]


def linker(target: Target, threads: int) -> list[str]:
    """The command that makes a shared library."""
    if target.object_format == "COFF":
        raise CompileError("jittir does not make DLLs; export a .obj file and link it into yours")
    names = [_prefix(target) + name for name in (["gcc"] if _prefix(target) else ["cc", "gcc", "clang"])]
    command = _find("CC", names, f"a shared library for {target.triple} needs a C compiler to link it")
    command += ["-shared", "-o", _OUTPUT, *["-pthread"] * (threads > 1)]
    if target.object_format == "ELF" and threads > 1:
        command.append("-Wl,-z,nodelete")  # Unloading would pull the code from under idle workers.
    return command


def run_on_object(command: Sequence[str], name: str, code: bytes, libraries: Sequence[str] = ()) -> bytes:
    """Run the tool and return its output. Names are fixed, so that the user's paths cannot affect it."""
    with tempfile.TemporaryDirectory(prefix="jittir-") as folder:
        member = f"{name[:100]}.o"
        Path(folder, member).write_bytes(code)
        done = subprocess.run(
            [*command, member, *libraries],
            cwd=folder,
            env={**os.environ, "ZERO_AR_DATE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        output = Path(folder, _OUTPUT)
        if done.returncode or not output.exists():
            raise CompileError(
                f"{command[0]} made no library (status {done.returncode})\n{done.stderr}".strip()
            )
        return output.read_bytes()


def _prefix(target: Target) -> str:
    """The prefix of the cross tools for `target`, or an empty string if this machine's own tools will do."""
    host = resolve_target()
    architecture, _, system = target.triple.split("-", 2)
    is_local = target.architecture == host.architecture and system.partition("-")[0] in host.triple
    return "" if is_local or target.triple == host.triple else f"{architecture}-{system}-"


def _find(variable: str, names: Sequence[str], need: str) -> list[str]:
    try:
        chosen = shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise CompileError(f"cannot read ${variable} as a command: {error}") from None
    for program, *flags in [chosen] if chosen else [[name] for name in names]:
        if found := shutil.which(program):
            return [os.path.abspath(found), *flags]
    missing = f"${variable} is {chosen[0]}" if chosen else f"looked for {', '.join(dict.fromkeys(names))}"
    raise CompileError(
        f"{need}, and none was found ({missing}); install one, name it in ${variable}, or export a .o file"
    )
