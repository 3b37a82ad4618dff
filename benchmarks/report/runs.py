"""A run that pytest-benchmark saved, as tables of races."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from jittir.harness.estimates import speedup

VERSION = 1
"""Of what a race adds to a benchmark's `extra_info`."""

SYMBOLIC, TWO_THREADS = "jittir: symbolic", "jittir: 2 threads"


@dataclass
class Heat:
    """One race. A benchmark that is part of none has its median as its only sample."""

    name: str
    samples: dict[str, list[float]] = field(default_factory=dict)
    facts: dict[str, dict] = field(default_factory=dict)

    def seconds(self, contender):
        return median(self.samples[contender]) if contender in self.samples else None

    def speedup(self, contender, over):
        """None if either did not run."""
        if contender not in self.samples or over not in self.samples:
            return None
        return speedup(self.samples[contender], self.samples[over])

    def fastest_peer(self):
        peers = [name for name in self.samples if not name.startswith(("jittir", "memcpy"))]
        return min(peers, key=self.seconds, default=None)

    def fact(self, name):
        return next(iter(self.facts.values()))[name]


@dataclass
class Run:
    tables: dict[str, list[Heat]]
    others: list[Heat]
    """The groups of ordinary benchmarks, each of which was timed alone."""
    setting: dict[str, str]
    is_quick: bool


def contenders(heats):
    """In the order of the fullest race. Symbolic shapes have a table of their own."""
    fullest_first = sorted(heats, key=lambda heat: -len(heat.samples))
    return list(dict.fromkeys(name for heat in fullest_first for name in heat.samples if name != SYMBOLIC))


def load(path):
    try:
        return _read(json.loads(Path(path).read_text(encoding="utf-8")))
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(f"{path} is not a run that pytest-benchmark saved ({error!r})") from error


def _read(saved):
    tables, others, is_quick = {}, {}, False
    for benchmark in saved["benchmarks"]:
        race = benchmark["extra_info"].get("race")
        if race is None:
            group = benchmark["group"] or benchmark["fullname"].partition("::")[0]
            others.setdefault(group, Heat(group)).samples[benchmark["name"]] = [benchmark["stats"]["median"]]
            continue
        if race["version"] != VERSION:
            raise ValueError(f"the run has format version {race['version']}, and this report reads {VERSION}")
        heat = tables.setdefault(race["table"], {}).setdefault(race["row"], Heat(race["row"]))
        heat.samples[race["contender"]], heat.facts[race["contender"]] = race["samples"], race["facts"]
        is_quick |= race["quick"]
    heats = {name: list(rows.values()) for name, rows in tables.items()}
    return Run(heats, list(others.values()), _setting(saved), is_quick)


def _setting(saved):
    machine, commit = saved["machine_info"], saved["commit_info"]
    cpu = machine.get("cpu", {})
    return {
        "date": saved["datetime"][:16].replace("T", " ") + " UTC",
        "commit": commit.get("id", "unknown")[:10] + (" with changes" if commit.get("dirty") else ""),
        "cpu": cpu.get("brand_raw", "unknown"),
        "cores": str(cpu.get("count", "unknown")),
        **machine.get("jittir", {}),
    }
