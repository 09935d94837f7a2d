"""Render a user's Markdown as HTML that runs no script and loads no resource."""

import re

from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore

HEADING_OFFSET = 2
"""The page has the `h1` and the `h2`."""

# An allowed scheme, or a reference that has no scheme. The URL is already percent-encoded.
_ALLOWED_URL = re.compile(r"(?:https?|mailto):|[^:]*(?:[/?#]|$)", re.IGNORECASE)


class _SafeMarkdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return _ALLOWED_URL.match(url) is not None


def _adjust_tokens(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + HEADING_OFFSET, 6)}"
        # The content security policy forbids the `style` that aligns a table's cell.
        token.attrs.pop("style", None)
        for child in token.children or ():
            if child.type == "link_open":
                child.attrSet("rel", "noopener noreferrer nofollow")


# Without the image rule, `![text](url)` becomes a link. A reference definition would be invisible.
_renderer = _SafeMarkdown("js-default", {"html": False}).disable(["image", "reference"])
_renderer.core.ruler.push("adjust_tokens", _adjust_tokens)


def render_markdown(text: str) -> SafeString:
    return SafeString(_renderer.render(text))
