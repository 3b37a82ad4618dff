"""Turn a run that pytest-benchmark saved into a report."""

import argparse
import sys
from pathlib import Path

from benchmarks.report import plots
from benchmarks.report.pages import as_html, as_markdown
from benchmarks.report.runs import load
from benchmarks.report.sections import sections
from jittir.aot.files import replacing
from jittir.harness.plots import image_format

_PLOTS = {"passes": plots.pass_effects, "peers": plots.over_memcpy}


def main(argv=None):
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("run", nargs="?", type=Path, help="default: the newest under .benchmarks/")
    parser.add_argument("--html", type=Path, default=".benchmarks/report.html", help="default: %(default)s")
    parser.add_argument("--markdown", type=Path, help="also write the tables as Markdown")
    parser.add_argument("--passes-plot", type=Path, help="also draw the effects of partition and hoist")
    parser.add_argument("--peers-plot", type=Path, help="also draw the peers against memcpy")
    flags = parser.parse_args(argv)
    try:
        _write(flags)
    except (OSError, ValueError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


def _write(flags):
    source = flags.run or max(
        Path(".benchmarks").glob("*/*.json"), key=lambda p: p.stat().st_mtime, default=None
    )
    if source is None:
        raise ValueError("no run is saved under .benchmarks/; make one with `make bench`")
    run = load(source)
    parts = sections(run)
    texts = [(path, form) for path, form in ((flags.html, as_html), (flags.markdown, as_markdown)) if path]
    images = [(path, table) for table in _PLOTS if (path := getattr(flags, f"{table}_plot"))]
    paths = [path for path, _ in texts + images]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(paths) as drafts:
        for (_, form), draft in zip(texts, drafts, strict=False):
            draft.write_text(form(run, parts), encoding="utf-8")
        for (path, table), draft in zip(images, drafts[len(texts) :], strict=True):
            if table not in run.tables:
                raise ValueError(f"{source} has no {table} benchmarks to draw")
            _PLOTS[table](run.tables[table]).savefig(draft, format=image_format(path), dpi=130)
    print(f"{source} -> {', '.join(map(str, paths))}")


if __name__ == "__main__":
    sys.exit(main())
