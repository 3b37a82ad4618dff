"""Targets. LLVM ends the process on some names that it does not know, so only those listed here reach it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from jittir.codegen.llvm import binding
from jittir.cost.machine import Machine
from jittir.errors import CompileError

_X86_V1 = "+64bit,+cmov,+cx8,+fxsr,+mmx,+sse,+sse2"
_X86_V2 = _X86_V1 + ",+crc32,+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
_X86_V3 = _X86_V2 + ",+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
_X86_V4 = _X86_V3 + ",+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"

_FAMILIES = (
    ("x86_64", _X86_V1, "x86-64 core2"),
    ("x86_64", _X86_V2, "x86-64-v2 nehalem westmere silvermont goldmont tremont"),
    ("x86_64", _X86_V2 + ",+avx,+xsave", "sandybridge ivybridge"),
    ("x86_64", _X86_V3, "x86-64-v3 haswell broadwell skylake alderlake raptorlake meteorlake"),
    ("x86_64", _X86_V3, "znver1 znver2 znver3"),
    ("x86_64", _X86_V4, "x86-64-v4 skylake-avx512 cascadelake icelake-client icelake-server tigerlake"),
    ("x86_64", _X86_V4, "sapphirerapids emeraldrapids graniterapids znver4 znver5"),
    ("aarch64", "+fp-armv8,+neon", "generic cortex-a53 cortex-a55 cortex-a72 cortex-a76 cortex-a78"),
    ("aarch64", "+fp-armv8,+neon", "neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2"),
    ("aarch64", "+fp-armv8,+neon", "apple-m1 apple-m2 apple-m3 apple-m4"),
    ("riscv64", "+64bit,+a,+c,+d,+f,+m", "generic-rv64 sifive-u74"),
)
"""An architecture, the features used, and CPUs that have them. An architecture's first is its baseline."""

X86_LEVELS = ("x86-64", "x86-64-v3", "x86-64-v4")
"""Baseline, AVX2 and AVX-512."""

_TRIPLE = re.compile(
    r"(?P<architecture>x86_64|amd64|aarch64|arm64|riscv64)"
    r"(?:(?:-(?:unknown|pc|apple|w64))?-(?P<system>"
    r"linux(?:-gnu|-musl)?|freebsd[\d.]*|(?:darwin|macosx?)[\d.]*|windows(?:-msvc|-gnu)?))?",
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Target:
    triple: str
    cpu: str
    """What the code is tuned for. Which instructions it may use is up to `features` alone."""
    features: str
    """In LLVM's spelling: "+avx,+avx2"."""
    machine: Machine
    runs_here: bool

    @property
    def architecture(self) -> str:
        return _architecture(self.triple)

    @property
    def baseline_cpu(self) -> str:
        """The CPU that implies no features beyond the architecture's own."""
        return next(iter(_cpus(self.architecture)), "generic")

    @property
    def object_format(self) -> str:
        return "Mach-O" if "-apple-" in self.triple else "COFF" if self.is_windows else "ELF"

    @property
    def is_windows(self) -> bool:
        return "-windows" in self.triple

    @property
    def converts_float16(self) -> bool:
        return self.architecture == "aarch64" or self.has("f16c")

    def has(self, feature: str) -> bool:
        return feature in self.machine.features


def resolve_target(spec: str | None = None) -> Target:
    """This machine (None or "native"), a CPU, a triple, or both: "aarch64-linux-gnu neoverse-n1".

    A space, a colon or a comma stands between a triple and a CPU.
    """
    host = _host()
    if spec is None or spec in ("native", "host"):
        return host
    match re.split(r"[\s:,]+", spec.strip()):
        case [word] if _TRIPLE.fullmatch(word):
            triple = _normal_triple(word)
            cpu = next(iter(_cpus(_architecture(triple))))
        case [cpu]:
            architecture = next((name for name, _, cpus in _FAMILIES if cpu in cpus.split()), None)
            if architecture is None:
                raise _unknown_target(spec)
            triple = (
                _plain_host_triple() if architecture == host.architecture else _normal_triple(architecture)
            )
        case [word, cpu]:
            triple = _normal_triple(word)
        case _:
            raise _unknown_target(spec)
    known = _cpus(_architecture(triple))
    if cpu not in known:
        raise CompileError(f"unknown CPU {cpu!r} for {triple}; the CPUs are {', '.join(known)}")
    features = known[cpu]
    # The host has the features of its baseline CPU, even where LLVM does not report them.
    available = f"{host.features},{next(iter(known.values()))}".split(",")
    runs_here = _platform(triple) == _platform(host.triple) and set(features.split(",")) <= set(available)
    return Target(triple, cpu, features, Machine.of(cpu, features), runs_here)


def export_targets(spec: str | None) -> tuple[Target, ...]:
    """What exported code is built for. Where no CPU is named, x86-64 gets each of `X86_LEVELS`."""
    triple = _plain_host_triple() if spec is None else spec.strip()
    if not _TRIPLE.fullmatch(triple) or _architecture(triple) != "x86_64":
        return (resolve_target(triple),)
    return tuple(resolve_target(f"{triple} {cpu}") for cpu in X86_LEVELS)


def _plain_host_triple() -> str:
    """This kind of machine, without the vendor and the release of the system."""
    triple = _host().triple
    system = re.search(r"linux(-musl)?|freebsd|darwin|windows(-gnu)?", triple)
    return _normal_triple(f"{_architecture(triple)}-{system[0]}" if system else triple)


@cache
def _host() -> Target:
    with binding() as llvm:
        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
        features = llvm.get_host_cpu_features().flatten()
    return Target(triple, cpu, features, Machine.of(cpu, features).with_host_caches(), True)


def _cpus(architecture: str) -> dict[str, str]:
    return {cpu: used for name, used, cpus in _FAMILIES if name == architecture for cpu in cpus.split()}


def _architecture(triple: str) -> str:
    name = triple.partition("-")[0]
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


def _platform(triple: str) -> tuple[str, bool, bool]:
    """What decides the object format and the calling convention."""
    return _architecture(triple), "-apple-" in triple, "-windows" in triple


def _normal_triple(triple: str) -> str:
    parts = _TRIPLE.fullmatch(triple)
    if not parts:
        raise _unknown_target(triple)
    architecture, system = _architecture(triple), parts["system"] or "linux"
    system = {"linux": "linux-gnu", "windows": "windows-msvc"}.get(system, system)
    vendor = "apple" if system.startswith(("darwin", "macos")) else "pc" if "windows" in system else "unknown"
    if architecture == "riscv64" and vendor != "unknown":
        raise _unknown_target(triple)
    return f"{architecture}-{vendor}-{system}"


def _unknown_target(spec: str) -> CompileError:
    return CompileError(
        f"unknown target {spec!r}; give a CPU (such as x86-64, x86-64-v3, znver3 or neoverse-n1), a triple "
        "(x86_64, aarch64 or riscv64, on linux, freebsd, darwin or windows), or a triple and then a CPU"
    )
