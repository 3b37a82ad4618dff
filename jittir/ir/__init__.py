"""The one intermediate representation. The semantics are written beside the nodes."""
