"""docs/passes.md lists the pipeline as it is, and shows what each pass really makes of its example."""

import ast
import re
from pathlib import Path

import pytest

import jittir
from jittir.options import Options
from jittir.passes.pipeline import PIPELINE

PAGE = (Path(__file__).parent.parent / "docs" / "passes.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^## ([a-z_]+)\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S))
ROWS = dict(re.findall(r"^\| \[`(\w+)`\]\(#\1\) \| (?:`(\w+)` \|)?", PAGE, re.M))
NAMES = [step.name for step in PIPELINE]


def body_of(func):
    """As text, since names matter to a reader. Unparsing evens out the formatting."""
    return ast.unparse(ast.parse(func.script()).body[-1].body)


def test_the_page_has_every_pass_in_order():
    assert list(SECTIONS) == NAMES
    assert list(ROWS) == NAMES


@pytest.mark.parametrize("step", PIPELINE, ids=NAMES)
def test_the_table_names_the_switch_of_a_pass(step):
    flags = [name for name in Options.__match_args__ if getattr(Options(), name) is True]
    switches = [name for name in flags if not step.is_on(Options().updated(**{name: False}))]
    assert switches == ([ROWS[step.name]] if ROWS[step.name] else [])


@pytest.mark.parametrize("name", NAMES)
def test_a_pass_turns_its_example_into_what_is_shown(name):
    before, after = re.findall(r"^```py\n(.*?)^```", SECTIONS[name], re.M | re.S)
    func = jittir.parse(before)
    # A pass that is called alone plans for one fixed machine, so only the threads need pinning.
    result = getattr(jittir.passes, name)(func, threads=2)
    assert result != func
    assert body_of(result) == ast.unparse(ast.parse(after))
