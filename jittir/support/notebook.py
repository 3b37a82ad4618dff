"""Source text as HTML, which is how a function shows in a notebook."""

from __future__ import annotations

import html


def source_as_html(source: str) -> str:
    """Highlighted if Pygments is installed. Styles are inline, so that nothing else on the page changes."""
    try:
        from pygments import highlight
        from pygments.formatters.html import HtmlFormatter
        from pygments.lexers.python import PythonLexer
    except ImportError:
        return f"<pre>{html.escape(source)}</pre>"
    return str(highlight(source, PythonLexer(), HtmlFormatter(noclasses=True, nobackground=True)))
