"""Random numbers drawn during a trace would be compiled in, and be the same in every call."""

from __future__ import annotations

import pickle
import random

import numpy as np

from jittir.dispatch.captures import Captures


def random_states(captures: Captures) -> dict[str, bytes]:
    """The state of each generator that the function can reach, by name."""
    states = {
        name: pickle.dumps(value)
        for _, name, value in captures.found.values()
        if type(value) is random.Random or str(type(value).__module__).startswith("numpy.random")
    }
    if "random" in captures.spelled:
        states["np.random"] = pickle.dumps(np.random.get_state())
        states["random"] = pickle.dumps(random.getstate())
    return states
