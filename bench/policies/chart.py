"""Render bar charts as SVG. An opaque background keeps them legible on light and dark pages."""

from html import escape

LABEL_WIDTH, PANEL_WIDTH, MAX_BAR_WIDTH, ROW_HEIGHT, TOP_MARGIN = 170, 170, 105, 28, 64


def render_bar_chart(title: str, panels: dict[str, dict[str, int]], highlighted_name: str) -> str:
    """Render one independently scaled panel per entry of `panels`. Every panel must have counts for the same names."""
    names = list(next(iter(panels.values())))
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(panels), TOP_MARGIN + ROW_HEIGHT * len(names) + 8
    elements = [
        render_text(12, TOP_MARGIN + ROW_HEIGHT * row + 14, name, bold=name == highlighted_name)
        for row, name in enumerate(names)
    ]
    for column, (heading, counts) in enumerate(panels.items()):
        x, max_count = LABEL_WIDTH + PANEL_WIDTH * column, max(1, *counts.values())
        elements.append(render_text(x, TOP_MARGIN - 12, heading, bold=True))
        for row, name in enumerate(names):
            y, bar_width = TOP_MARGIN + ROW_HEIGHT * row, round(MAX_BAR_WIDTH * counts[name] / max_count)
            colour = "#0969da" if name == highlighted_name else "#7d8590"
            elements.append(f'<rect x="{x}" y="{y}" width="{bar_width}" height="18" fill="{colour}"/>')
            elements.append(render_text(x + bar_width + 5, y + 14, f"{counts[name]:,}"))
    return render_svg(title, width, height, elements)


def render_svg(title: str, width: int, height: int, elements: list[str]) -> str:
    header = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="#f6f8fa"/>',
        render_text(12, 24, title),
    ]
    return "\n".join([*header, *elements, "</svg>\n"])


def render_text(x: int, y: int, content: str, *, bold: bool = False) -> str:
    return f'<text x="{x}" y="{y}"{' font-weight="bold"' if bold else ""}>{escape(content)}</text>'
