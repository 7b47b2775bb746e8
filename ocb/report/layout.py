"""Laying out notes and tables, as text that fits a phone, and as HTML."""

import html
import textwrap
from collections.abc import Iterable
from typing import NamedTuple

# What a phone shows without wrapping.
_WIDTH = 42


class Note(NamedTuple):
    """A sentence or two on a topic, and a list under them."""

    topic: str
    text: str
    items: tuple[str, ...] = ()

    def plain(self) -> str:
        items = (_fill(f"- {item}") for item in self.items)
        return "\n".join([_fill(f"{self.topic}: {self.text}"), *items])

    def marked_up(self) -> str:
        items = f"<ul>{_tagged('li', self.items)}</ul>" if self.items else ""
        return f"<p><b>{self.topic}:</b> {html.escape(self.text)}</p>{items}"


class Table(NamedTuple):
    """Rows of a name, some figures and an interval, under a title or the figures' headings."""

    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]

    def plain(self) -> str:
        rows, title = self.rows, f"{self.title} [95% interval]"
        if len(self.headings) > 1:
            rows = [("", *self.headings, ""), *rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        gap = " " if sum(widths) + len(widths) - 1 <= _WIDTH else "\n  "
        lines = [
            " ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:-1], strict=True)])
            + (span and gap + span)
            for name, *figures, span in rows
        ]
        return "\n".join([title, *lines])

    def marked_up(self) -> str:
        head = _tagged("th", (self.title, *self.headings, "95% interval"))
        body = "".join(f"<tr>{_tagged('td', row)}</tr>" for row in self.rows)
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


Section = list[Note | Table]


def as_text(sections: Iterable[Section]) -> str:
    """Return the sections, with a blank line between them."""
    return "\n\n".join("\n".join(block.plain() for block in section) for section in sections)


def as_html(sections: Iterable[Section]) -> str:
    """Return the sections as HTML. The classes keep MathJax from reading dollar signs."""
    body = "".join(block.marked_up() for section in sections for block in section)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def shorten(label: object, width: int) -> str:
    """Return a label on one line, with its middle cut out if it is too long."""
    text, tail = " ".join(str(label).split()), (width - 1) // 2
    return text if len(text) <= width else f"{text[: width - 1 - tail]}…{text[-tail:]}"


def percent(share: float) -> str:
    """Return a whole percentage, which is 0% or 100% only if that is exact."""
    if 0 < share < 0.01:
        return "<1%"
    return f"{min(share, 0.99) if share < 1 else 1:.0%}"


def _fill(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _tagged(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)
