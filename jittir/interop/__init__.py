"""Kernels among their neighbours: pickle, numba, notebooks and exported libraries."""
