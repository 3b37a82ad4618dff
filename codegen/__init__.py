"""The back end: lowered IR to LLVM IR (`module`), and that to an object for a target (`backend`)."""
