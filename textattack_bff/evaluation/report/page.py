"""What the report and the comparison share as pages: one file each, with no outside resource."""

import base64
import hashlib
import html
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from textattack_bff.evaluation.report import statuses, wording
from textattack_bff.evaluation.report.edited_text import ExactTexts, edited_html, swap_html
from textattack_bff.paths import RESOURCES
from textattack_bff.text.unseen import printable

EXAMPLES_PER_KIND = 2000
"""A page lists at most so many of one status, or as won, or as lost."""
EXAMPLES_AT_ONCE = 50
"""A page shows this many at a time."""


def render_page(template: str, **values: Any) -> Iterator[str]:
    return _environment().get_template(template).generate(exact=ExactTexts(), **values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_resource),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_spelled_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": wording.percent, "number": "{:,}".format}
    script = _resource("page.js")
    environment.globals |= {
        "wording": wording,
        "statuses": statuses,
        "edited_html": edited_html,
        "swap_html": swap_html,
        "limit": EXAMPLES_PER_KIND,
        "at_once": EXAMPLES_AT_ONCE,
        "script": Markup(script),
        # The page's policy lets no other script run.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment


def in_notebook(page: str, title: str) -> str:
    """Puts a page in a sandboxed frame, so that it and the notebook leave each other alone."""
    return (
        f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(page)}" title="{title}" '
        'style="width: 100%; height: 46rem; border: 0"></iframe>'
    )


def without_links(page: str) -> str:
    """Returns a page that can be shown away from its folder. Users' text in it is escaped."""
    return re.sub(r'<a href="[^"]*">', "<a>", page)


def _resource(name: str) -> str:
    return (RESOURCES / name).read_text(encoding="utf-8")


def _spelled_out(value: object) -> object:
    """Names of classes, columns and files are users' text too."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
