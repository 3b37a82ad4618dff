"""Ahead of time: kernels as objects and libraries with a C header (`library`), and back (`loading`)."""
