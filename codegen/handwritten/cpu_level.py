"""`i32 @jittir_cpu_level()`: the position in `X86_LEVELS` of the newest level that this CPU runs."""

from __future__ import annotations

CPU_LEVEL = "jittir_cpu_level"


def _mask(*bits: int) -> int:
    return sum(1 << bit for bit in bits)


# SSE3, SSSE3, FMA, CX16, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE, AVX, F16C
_V3_LEAF_1 = _mask(0, 9, 12, 13, 19, 20, 22, 23, 26, 27, 28, 29)
_V3_LEAF_7 = _mask(3, 5, 8)  # BMI, AVX2, BMI2
_V3_EXTENDED = _mask(0, 5)  # SAHF, LZCNT
_V4_LEAF_7 = _mask(16, 17, 28, 30, 31)  # AVX-512 F, DQ, CD, BW, VL
_V3_SAVED = _mask(1, 2)  # The system saves the XMM and YMM registers,
_V4_SAVED = _mask(5, 6, 7)  # and the mask and ZMM registers.

_CPUID = (
    "53"  # push rbx
    "89 f8 31 c9 0f a2"  # mov eax, edi; xor ecx, ecx; cpuid
    "89 06 89 5e 04 89 4e 08"  # mov [rsi], eax; mov [rsi + 4], ebx; mov [rsi + 8], ecx
    "5b c3"  # pop rbx; ret
)
_XGETBV = "31 c9 0f 01 d0 c3"  # xor ecx, ecx; xgetbv; ret


def _machine_code(prototype: str, code: str) -> str:
    """A function given as raw bytes, because llvmlite can parse inline assembly only for the host."""
    data = bytes.fromhex(code)
    prologue = ", ".join([f"i8 {byte}" for byte in data])
    return (
        f"define internal x86_64_sysvcc {prototype} naked noinline optnone nounwind "
        f"prologue [{len(data)} x i8] [{prologue}] {{ unreachable }}"
    )


CPU_LEVEL_IR = f"""\
@jittir_known_level = internal global i32 -1

{_machine_code("void @jittir_cpuid(i32 %leaf, ptr %registers)", _CPUID)}
{_machine_code("i32 @jittir_xgetbv()", _XGETBV)}

define dso_local i32 @{CPU_LEVEL}() nounwind {{
entry:
  %eax = alloca [3 x i32]
  %known = load atomic i32, ptr @jittir_known_level monotonic, align 4
  %is_known = icmp sge i32 %known, 0
  br i1 %is_known, label %remembered, label %basic
remembered:
  ret i32 %known
basic:
  %ebx = getelementptr i32, ptr %eax, i64 1
  %ecx = getelementptr i32, ptr %eax, i64 2
  call x86_64_sysvcc void @jittir_cpuid(i32 0, ptr %eax)
  %last_leaf = load i32, ptr %eax
  call x86_64_sysvcc void @jittir_cpuid(i32 1, ptr %eax)
  %leaf1 = load i32, ptr %ecx
  %leaf1.wanted = and i32 %leaf1, {_V3_LEAF_1}
  %leaf1.ok = icmp eq i32 %leaf1.wanted, {_V3_LEAF_1}
  %has_leaf7 = icmp uge i32 %last_leaf, 7
  %may_ask = and i1 %leaf1.ok, %has_leaf7
  br i1 %may_ask, label %extended, label %found
extended:
  call x86_64_sysvcc void @jittir_cpuid(i32 7, ptr %eax)
  %leaf7 = load i32, ptr %ebx
  call x86_64_sysvcc void @jittir_cpuid(i32 u0x80000001, ptr %eax)
  %extra = load i32, ptr %ecx
  %saved = call x86_64_sysvcc i32 @jittir_xgetbv()
  %leaf7.off = xor i32 %leaf7, -1
  %extra.off = xor i32 %extra, -1
  %saved.off = xor i32 %saved, -1
  %v3.leaf7 = and i32 %leaf7.off, {_V3_LEAF_7}
  %v3.extra = and i32 %extra.off, {_V3_EXTENDED}
  %v3.saved = and i32 %saved.off, {_V3_SAVED}
  %v3.cpu = or i32 %v3.leaf7, %v3.extra
  %v3.missing = or i32 %v3.cpu, %v3.saved
  %v4.leaf7 = and i32 %leaf7.off, u0x{_V4_LEAF_7:X}
  %v4.saved = and i32 %saved.off, {_V4_SAVED}
  %v4.missing = or i32 %v4.leaf7, %v4.saved
  %v3 = icmp eq i32 %v3.missing, 0
  %v4 = icmp eq i32 %v4.missing, 0
  %if_v3 = select i1 %v4, i32 2, i32 1
  %newest = select i1 %v3, i32 %if_v3, i32 0
  br label %found
found:
  %level = phi i32 [0, %basic], [%newest, %extended]
  store atomic i32 %level, ptr @jittir_known_level monotonic, align 4
  ret i32 %level
}}
"""
