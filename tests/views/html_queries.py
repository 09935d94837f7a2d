"""Helpers that extract links, rows and text from a console page's HTML."""

import html
import re


def get_main_html(page):
    """Return the HTML of the `<main>` element of `page`, or all of it if it is a fragment."""
    return page.partition("<main")[2] or page


def get_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", get_main_html(markup))).split())


def list_links(page):
    """Return (URL, text) for each link in the main content of `page`."""
    matches = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', get_main_html(page), re.DOTALL)
    return [(html.unescape(url), get_text(text)) for url, text in matches]


def follow_link(tenant, path, page, link_text):
    """Return the page behind the first link whose text contains `link_text`. `path` is that of `page`."""
    url = next(url for url, text in list_links(page) if link_text in text)
    return tenant.get_page(path + url if url.startswith("?") else url.split("/", 3)[3])


def list_audit_seqs(tenant, **query):
    return list(map(int, re.findall(r'<tr id="event-(\d+)"', tenant.get_page("audit/", query=query))))
