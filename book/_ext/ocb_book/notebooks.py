"""Make a reader's notebook: the prose of a built page, around the code of its stored notebook.

Citations, references and numbers exist only once Sphinx has written the page, so the prose is
taken from there.
"""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import nbformat
from bs4 import BeautifulSoup, Tag
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from ocb_book.addresses import notebook_name
from ocb_book.prose import Prose, has_class
from ocb_book.solutions import annotate_solutions

_NOT_PROSE = "script, .toctree-wrapper, .run-chapter"
_SETTINGS = (
    '### <a id="settings" name="settings"></a>⚙ Settings: change them here, then run all cells'
)


@dataclass(frozen=True)
class Chapter:
    docname: str
    page: Path
    article: Tag
    stored: NotebookNode
    cited: dict[str, Tag]  # entries of the bibliography, by their address

    @classmethod
    def read(cls, docname: str, page: Path, notebook: Path) -> Chapter:
        article = _article(page)
        for tag in article.select(_NOT_PROSE):
            tag.decompose()
        annotate_solutions(article)
        stored = nbformat.read(notebook, as_version=4)
        return cls(docname, page, article, stored, _cited(article, page.parent))

    @property
    def has_settings(self) -> bool:
        return any("parameters" in cell.metadata.get("tags", []) for cell in self.stored.cells)

    def fragments(self) -> set[str]:
        return {urlsplit(str(a["href"])).fragment for a in self.article.select("a[href]")}


@dataclass(frozen=True)
class Surroundings:
    """What a notebook can link to, and the ``fragments`` that any chapter links to."""

    site: str
    beside: frozenset[str]
    fragments: frozenset[str]


def readers_notebook(
    chapter: Chapter, surroundings: Surroundings, opening: list[NotebookNode]
) -> NotebookNode:
    """Return the notebook, with the cells of ``opening`` under its title."""
    writer = _Writer(chapter, surroundings)
    writer.write(chapter.article)
    title, *rest = writer.finish()
    cells = [title, *deepcopy(opening), *rest]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    kept = {key: chapter.stored.metadata[key] for key in ("kernelspec", "language_info")}
    notebook: NotebookNode = new_notebook(cells=cells, metadata=kept)
    return notebook


def fold(cell: NotebookNode, label: str) -> NotebookNode:
    """Hide a cell's code. JupyterLab then shows its first line, and Colab needs the second."""
    cell.source = f"# {label}\n# @title\n{cell.source}"
    cell.metadata.update(jupyter={"source_hidden": True}, cellView="form")
    return cell


class _Writer:
    def __init__(self, chapter: Chapter, surroundings: Surroundings) -> None:
        self.chapter, self.surroundings = chapter, surroundings
        self.prose = Prose(chapter.page.parent, self._link)
        self.cells: list[NotebookNode] = []
        self.paragraphs: list[str] = []

        code = [cell for cell in chapter.stored.cells if cell.cell_type == "code"]
        shown = chapter.article.select("div.cell")
        if len(code) != len(shown):
            raise ValueError(f"{chapter.docname} has a code cell that its page leaves out")
        self.code = {id(tag): cell for tag, cell in zip(shown, code, strict=True)}

    def write(self, parent: Tag) -> None:
        for tag in parent.find_all(recursive=False):
            if id(tag) in self.code:
                self._code(tag)
            elif has_class(tag, "solution"):
                self._add(new_code_cell("# Your answer\n"))
                self._add(new_markdown_cell(self.prose(tag)))
            elif tag.name == "section" or tag.select("div.cell"):
                self._end_prose()
                self.paragraphs += self._anchors([tag])
                self.write(tag)
            else:
                self.paragraphs += [*self._anchors([tag, *tag(id=True)]), self.prose(tag)]
                if tag.name == "h1":
                    self._end_prose()

    def finish(self) -> list[NotebookNode]:
        self._end_prose()
        if self.chapter.cited:
            self.paragraphs.append("## Works cited")
            for number, entry in enumerate(self.chapter.cited.values()):
                self.paragraphs.append(_anchor(f"cited-{number}") + self.prose(entry))
            self._end_prose()
        return self.cells

    def _code(self, tag: Tag) -> None:
        stored = self.code[id(tag)]
        tags = stored.metadata.get("tags", [])
        cell = new_code_cell(stored.source, outputs=stored.outputs)
        if "parameters" in tags:
            self._add(new_markdown_cell(_SETTINGS))
            cell.metadata.tags = ["parameters"]
        elif {"hide-input", "remove-input"} & set(tags):
            fold(cell, "Checking code" if "check(" in cell.source else "Supporting code")
        caption = [self.prose(caption) for caption in tag.select("figcaption")]
        # A link should land above a figure, but an anchor alone would make a blank cell.
        anchors = self._anchors(tag.select("figure"))
        if self.paragraphs:
            self.paragraphs += anchors
        else:
            caption = anchors + caption
        self._add(cell)
        self.paragraphs += caption
        self._end_prose()

    def _add(self, cell: NotebookNode) -> None:
        self._end_prose()
        self.cells.append(cell)

    def _end_prose(self) -> None:
        if text := "\n\n".join(filter(None, self.paragraphs)):
            self.cells.append(new_markdown_cell(text))
        self.paragraphs = []

    def _anchors(self, tags: list[Tag]) -> list[str]:
        names = (str(tag["id"]) for tag in tags if tag.has_attr("id"))
        return [_anchor(name) for name in names if name in self.surroundings.fragments]

    def _link(self, href: str) -> str | None:
        if href in self.chapter.cited:
            return f"#cited-{list(self.chapter.cited).index(href)}"
        if urlsplit(href).scheme:
            return href
        path, mark, fragment = urljoin(f"{self.chapter.docname}.html", href).partition("#")
        docname = path.removesuffix(".html")
        if docname == self.chapter.docname:
            return f"#{fragment}" if fragment else None
        if docname in self.surroundings.beside:
            return notebook_name(docname) + mark + fragment
        site = self.surroundings.site
        return site + path + mark + fragment if site else None


def _anchor(name: str) -> str:
    return f'<a id="{name}" name="{name}"></a>'  # JupyterLab reads the id, and Colab the name


def _article(page: Path) -> Tag:
    return BeautifulSoup(page.read_bytes(), "html.parser").select("article")[0]


def _cited(article: Tag, folder: Path) -> dict[str, Tag]:
    links = {str(link["href"]) for link in article.select(".bibtex-citation a")}
    return {
        link: entry.select("p")[0]
        for path in sorted({urlsplit(link).path for link in links})
        for entry in _article(folder / path).select("div.citation")
        if (link := f"{path}#{entry['id']}") in links
    }
