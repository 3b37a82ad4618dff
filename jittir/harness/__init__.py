"""Measures what each pass buys on a kernel.

trials        which passes are on in each row, and what it is compared with
workspace     private copies of the arguments, and the check that variants agree
building      compiles one row, and counts its loops and conditions with `counting`
timing        interleaved samples, which `estimates` turns into medians, ratios and verdicts
results       the outcome as data; `tables` and `plots` show it, `command` is its command line
"""

from jittir.harness.measuring import bench_kernel
from jittir.harness.results import BenchResult

__all__ = ["BenchResult", "bench_kernel"]
