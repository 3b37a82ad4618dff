"""Runs the user's Python for a trace, one bytecode instruction at a time, on real objects and stand-ins.

CPython would not tell us what a function reads, writes and calls. Here every read of an object that existed
before the call leaves a guard, every write to one is put off until the call is known to succeed, and every
call is traced, known to be pure, or a host step. Anything else is refused, and the function runs as plain.

evaluation   one run of a function, and what is remembered between runs
frame        the instructions, and `statements` for the longer ones
loops        turns a `for` into a loop of the kernel, if `snapshots` show that one turn stands for all
whiles       does the same for a `while` that counts
branches     evaluates both sides of an `if` in such a loop
objects      attributes, operators and iteration; `containers` has those of lists, dicts and sets
arrays       methods of stand-ins, and real arrays that meet stand-ins
passing      what C code may be given
calls        decides how each call is made, from the tables of `kinds` and the `models` of built-ins
heap         the objects from outside the call: guards what is read, and holds back what is written
shadows      works out the writes to a container, from its contents before and after
reads        the guards, and their check in each call; `native` translates them for a native entry
outcome      the writes and the result, to be made real in each call
replaying    finishes as plain Python a call whose host steps have already had their effects
"""

from jittir.dispatch.evaluator.evaluation import Evaluation, Hooks, Memory
from jittir.dispatch.evaluator.instructions import Retrace
from jittir.dispatch.evaluator.outcome import Outcome
from jittir.dispatch.evaluator.reads import Reads, Source
from jittir.dispatch.evaluator.replaying import replay

__all__ = ["Evaluation", "Hooks", "Memory", "Outcome", "Reads", "Retrace", "Source", "replay"]
