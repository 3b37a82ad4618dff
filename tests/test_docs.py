"""The Python examples of the README and the manual run, each page from top to bottom."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]
EXTRAS = ("PIL", "cv2", "dask", "distributed", "matplotlib", "numba", "skimage")


def skip_if_an_extra_is_missing(error):
    if (missing := re.search(r"No module named '([\w.]+)'", error)) and missing[1] in EXTRAS:
        pytest.skip(f"needs {missing[1]}")


@pytest.mark.parametrize("name", ["nunba", "numpy.nothing", "dask.aray", "cffi"])
def test_only_a_missing_extra_is_a_reason_to_skip(name, monkeypatch):
    monkeypatch.setattr(pytest, "skip", (reasons := []).append)
    for missing in (name, "numba"):
        skip_if_an_extra_is_missing(f"No module named '{missing}'")
    assert reasons == ["needs numba"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    # From a file, since decorators read the source of their functions.
    script = tmp_path / "examples.py"
    script.write_text(
        "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)), "utf-8"
    )
    monkeypatch.chdir(tmp_path)
    try:
        runpy.run_path(str(script))
    except ModuleNotFoundError as error:
        skip_if_an_extra_is_missing(str(error))
        raise


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.name)
def test_an_example_program_runs(example, tmp_path):
    result = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    skip_if_an_extra_is_missing(result.stderr)
    assert result.returncode == 0, result.stderr


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors_of(target), f"{page.name} links to {path}#{anchor}"
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
