"""Extract the visible text of a rendered page."""

import html
import re

from django.utils.html import strip_tags


def parse_text(page):
    return " ".join(html.unescape(strip_tags(re.sub(r"</(td|th|div|dt|dd)>", " ", page))).split())


def parse_row_titles(page):
    """Return the titles of the inbox's rows, in order."""
    return [parse_text(title) for title in re.findall(r'<span class="row-title">(.*)', page)]
