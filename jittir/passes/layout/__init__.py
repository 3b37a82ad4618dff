"""The parts of the hoist_layout pass."""
