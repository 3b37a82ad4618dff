"""LLVM IR that is written by hand, not generated from a kernel."""
