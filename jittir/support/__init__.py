"""What every layer needs from the process: room on the stack, safety across a fork, and bounded tables."""
