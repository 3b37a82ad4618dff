"""Reasoning about indices: what is known at a point of a program, and what follows from it."""
