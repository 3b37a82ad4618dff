"""A report as HTML or Markdown. Names come from the run's author, and stay text in both."""

import io
import re
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from benchmarks.report.cells import Cell

QUICK = "This was a quick run, which checks results. Do not rely on its times."

_MARKUP = re.compile(r"[\\`*|<>\[\]&]|(?<![^\W_])_|_(?![^\W_])")


def as_html(run, sections):
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["data_url"] = _data_url
    page = environment.get_template("page.html")
    return page.render(setting=run.setting, sections=sections, warning=QUICK if run.is_quick else "")


def _data_url(figure):
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"


def as_markdown(run, sections):
    paragraphs = [QUICK] if run.is_quick else []
    for section in sections:
        paragraphs += [f"## {section.title}", section.text]
        for table in (table for table in section.tables if not table.folded):
            paragraphs += [f"{_plain(table.caption)}:"] if table.caption else []
            rule = "|---|" + "--:|" * (len(table.headings) - 1)
            paragraphs.append("\n".join([_line(map(Cell, table.headings)), rule, *map(_line, table.rows)]))
    return "\n\n".join(paragraphs) + "\n"


def _line(cells):
    texts = [f"**{_plain(cell.text)}**" if cell.tone == "best" else _plain(cell.text) for cell in cells]
    return f"| {' | '.join(texts)} |"


def _plain(text):
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
