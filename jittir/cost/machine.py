"""Facts about the hardware that code is compiled for. `codegen/target.py` makes one for each target."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

CHUNK_BYTES = 16
"""Every target shuffles cheaply within this many bytes of a vector. Moving data further costs more."""

_PERMUTES = {
    1: (("avx512vbmi", 64), ("ssse3", CHUNK_BYTES), ("neon", CHUNK_BYTES)),
    2: (("avx512bw", 64),),
    4: (("avx512bw", 64), ("avx2", 32)),
}
"""By the size of an element: the features that can permute it, and across how many bytes."""

_ARM_CACHES = {
    "apple-": (128 << 10, 3 << 20, 12 << 20, 128),
    "neoverse-": (64 << 10, 1 << 20, 32 << 20, 64),
    "cortex-a5": (32 << 10, 128 << 10, 1 << 20, 64),
    "cortex-a72": (32 << 10, 256 << 10, 1 << 20, 64),
    "cortex-": (64 << 10, 512 << 10, 2 << 20, 64),
}
"""By the start of a CPU's name: a core's L1 and L2 (its share, if four have one), the last level, a line.

Only Linux reports these, and on Arm it often does not.
"""


@dataclass(frozen=True, slots=True)
class Machine:
    """The defaults describe an ordinary x86-64 core with AVX2."""

    vector_bytes: int = 32
    cache_bytes: int = 32 << 20
    """The part of the last-level cache that one kernel can count on."""
    l2_bytes: int = 512 << 10
    l1_bytes: int = 32 << 10
    line_bytes: int = 64
    vector_registers: int = 16
    operations_per_cycle: int = 3
    cache_bytes_per_cycle: int = 16
    """Between one core and the last-level cache."""
    l2_bytes_per_cycle: int = 32
    features: tuple[str, ...] = ()
    """The instruction sets that may be used, by LLVM's names: "avx2", "neon"."""

    @staticmethod
    def with_features(features: str) -> Machine:
        """A typical core with these features, which are spelled as LLVM does: "+avx,+avx2,-avx512f"."""
        enabled = tuple([name[1:] for name in features.split(",") if name.startswith("+")])
        # Wide vectors pay only where bytes and integers have them too, so AVX and AVX-512F do not count.
        if "avx512bw" in enabled:
            return Machine(64, l2_bytes=1 << 20, vector_registers=32, features=enabled)
        registers = 32 if "neon" in enabled else 16
        return Machine(32 if "avx2" in enabled else 16, vector_registers=registers, features=enabled)

    @staticmethod
    def of(cpu: str, features: str) -> Machine:
        """With the caches of the CPU's family, where its name tells them."""
        machine = Machine.with_features(features)
        for prefix, (l1, l2, last, line) in _ARM_CACHES.items():
            if cpu.startswith(prefix):
                return replace(machine, l1_bytes=l1, l2_bytes=l2, cache_bytes=last, line_bytes=line)
        return machine

    def permute_bytes(self, itemsize: int) -> int:
        """The widest vector within which one instruction moves such elements by run-time picks, or 0."""
        reaches = [reach for feature, reach in _PERMUTES.get(itemsize, ()) if feature in self.features]
        return max(reaches, default=0)

    @property
    def structured_ways(self) -> int:
        """How many registers one load can fill, or one store can empty, taking an element of each in turn."""
        return 4 if "neon" in self.features else 1

    def permutes_registers(self, itemsize: int) -> bool:
        """Whether one instruction picks such elements from anywhere in two registers wider than a chunk."""
        return self.permute_bytes(min(itemsize, 4)) == self.vector_bytes == 64

    def with_host_caches(self, folder: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> Machine:
        """With the cache sizes that Linux reports, or unchanged where it reports none."""
        try:
            sizes = {
                int((cache / "level").read_text()): int((cache / "size").read_text().strip("K\n")) << 10
                for cache in folder.glob("index*")
                if (cache / "type").read_text().strip() != "Instruction"
            }
            line = int((folder / "index0/coherency_line_size").read_text())
            # A larger last-level cache than the typical one is shared by dozens of cores.
            last = min(max(sizes.values()), self.cache_bytes)
            found = replace(self, l1_bytes=sizes[1], l2_bytes=sizes[2], cache_bytes=last, line_bytes=line)
        except (OSError, ValueError, KeyError):
            return self
        # Some virtual machines report zeros.
        return found if all(sizes.values()) and line >= CHUNK_BYTES and line.bit_count() == 1 else self
