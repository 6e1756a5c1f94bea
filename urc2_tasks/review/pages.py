"""Rendering. Everything that a template prints is escaped."""

from datetime import UTC, datetime
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from urc2_tasks.report.advice import in_browser
from urc2_tasks.report.words import DECIDERS, PAGES
from urc2_tasks.review.sides import neutral

_markdown = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(["image", "link", "autolink"])


def _prose(text: str) -> Markup:
    tokens = _markdown.parse(text)
    for token in tokens:
        # A table's alignment comes as an inline style, which the pages' policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrSet("class", str(style).replace("text-align:", "align-"))
    return Markup(_markdown.renderer.render(tokens, _markdown.options, {}))


def _moment(when: datetime) -> Markup:
    """The page's script rewrites it in the reader's time zone."""
    when = when.astimezone(UTC)
    return Markup('<time datetime="{}">{}</time>').format(when.isoformat(), f"{when:%Y-%m-%d %H:%M} UTC")


_templates = Environment(
    loader=PackageLoader("urc2_tasks.review"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "advice": in_browser,
    "count": "{:,}".format,
    "decider": DECIDERS.__getitem__,
    "markdown": _prose,
    "moment": _moment,
    "neutral": neutral,
    "share": lambda value: "–" if value is None else f"{value:.0%}",
    "twice": lambda value: (value, value),
    "words": lambda name: name.replace("_", " "),
}


def page(request: Request, name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    around = {
        "root": request.scope.get("root_path", ""),
        "login": caller and caller.login,
        "membership": None,
        "pages": PAGES,
    }
    return HTMLResponse(_templates.get_template(f"{name}.html").render(around | values, page=name), status)


def refusal(request: Request, status: int, why: str) -> Response:
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        return page(request, "refusal", status, why=why)
    return JSONResponse({"detail": why}, status)
