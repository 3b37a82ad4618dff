import html
import re
import sys

import pytest

from tests.support.kernels import function

FUNC = function("A: float32[n]", 'assert n < 5, "</pre><script>alert(1)</script> &amp;"')


def assert_shows_the_source(page):
    assert "<script" not in page
    assert html.unescape(re.sub(r"<[^>]*>", "", page)).strip() == FUNC.script().strip()


def test_source_is_highlighted():
    pytest.importorskip("pygments")
    assert re.search(r'<span style="[^"]*color[^"]*">def</span>', FUNC._repr_html_())
    assert_shows_the_source(FUNC._repr_html_())


def test_source_is_plain_without_a_highlighter(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygments", None)
    assert "<span" not in FUNC._repr_html_()
    assert_shows_the_source(FUNC._repr_html_())
