"""Kernels among their neighbours: pickle and numba."""
