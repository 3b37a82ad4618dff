"""The numpy front end: runs a function on stand-ins for its arrays, and records each op as a block of IR."""

from jittir.trace.array import Traced
from jittir.trace.graph import Graph, Trace, View, current_graph
from jittir.trace.refusals import ValueNeeded
from jittir.trace.size import Size

__all__ = ["Graph", "Size", "Trace", "Traced", "ValueNeeded", "View", "current_graph"]
