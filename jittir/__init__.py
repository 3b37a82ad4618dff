"""A JIT compiler for pad, tile and crop kernels and the loops around them."""
