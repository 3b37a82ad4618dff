"""The suite's report, from a made-up run."""

import json
import re

import pytest

from jittir.harness.trials import TRIALS

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")
main = pytest.importorskip("benchmarks.report.__main__").main

HOSTILE = r"<script>$\a{$|</script>"
FACTS = {
    "bytes": 1000,
    "output_bytes": 500,
    "shape": [5, 5],
    "llvm_ran": True,
    "compile_seconds": 0.02,
    "code_bytes": 300,
    "loop_bodies": 1,
    "conditions_per_element": None,
    "conditions_exact": False,
}


def saved(path, races, version=1):
    def entry(table, row, contender, seconds):
        race = {"table": table, "row": row, "contender": contender, "samples": [seconds] * 9, "facts": FACTS}
        return {"extra_info": {"race": race | {"version": version, "quick": False}}}

    plain = {"extra_info": {}, "group": HOSTILE, "name": "test_plain", "stats": {"median": 0.125}}
    entries = [entry(*place, *each) for place, times in races.items() for each in times.items()]
    run = {
        "machine_info": {},
        "commit_info": {},
        "datetime": "2026-01-01T00:00",
        "benchmarks": [*entries, plain],
    }
    path.write_text(json.dumps(run))
    return str(path)


def test_the_report_is_self_contained_escaped_and_owns_up_to_losses(tmp_path):
    races = {
        ("peers", HOSTILE): {"jittir": 2e-3, "numba: obvious": 9e-3, "Halide": 1e-3, "memcpy": 1e-3},
        ("peers", "won"): {"jittir": 1e-3, "numba: obvious": 8e-3},
        ("pipelines", "harris"): {"jittir": 1e-3, "jittir: symbolic": 2e-3, "OpenCV": 3e-3},
        ("preprocessing", "crop"): {"jittir": 2e-3, "as written": 8e-3, "its resize alone": 1e-3},
        ("passes", "kernel"): {trial.label: 1e-3 for trial in TRIALS} | {"without hoist": 0.5e-3},
    }
    page, text, plot = (tmp_path / name for name in ("new/report.html", "tables.md", "passes.svg"))
    flags = [f"--html={page}", f"--markdown={text}", f"--passes-plot={plot}"]
    assert main([saved(tmp_path / "run.json", races), *flags]) == 0
    html, markdown = page.read_text(), text.read_text()
    assert "<script" not in html and "&lt;script&gt;" in html and "125 ms" in html
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', html)} == {"data:", "#sect"}
    assert r"| peers: \<script\>$\\a{$\|\</script\> | 2.00x slower than Halide |" in markdown
    assert "| passes: kernel | without hoist: 2.00x faster than full pipeline |" in markdown
    assert "| Fastest peer's time over jittir's | 2 | 2.00 |" in markdown
    assert "on filters and gathers | 1 | 3.00 |" in markdown
    assert "| Preprocessing as written over jittir | 1 | 4.00 |" in markdown
    assert "| preprocessing: crop | 2.00x slower than its resize alone |" in markdown
    assert "<svg" in plot.read_text()


def test_what_cannot_be_reported_writes_nothing(tmp_path, capsys):
    page = f"--html={tmp_path / 'report.html'}"
    (tmp_path / "list.json").write_text("[]")
    assert main([str(tmp_path / "list.json"), page]) == 1
    assert main([saved(tmp_path / "newer.json", {("peers", "a"): {"jittir": 1}}, version=2), page]) == 1
    assert main([saved(tmp_path / "bare.json", {}), page, f"--peers-plot={tmp_path / 'peers.png'}"]) == 1
    assert re.search("not a run.*version 2.*no peers", capsys.readouterr().err, re.DOTALL)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json"}
