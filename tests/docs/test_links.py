"""Every link in the Markdown pages, and every page that the source names, leads somewhere."""

import functools
import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("examples/*.md"), *DOCS.rglob("*.md")]


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    titles = (text.content for tag, text in pairs if tag.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each relative link, as the file that it names and its anchor."""
    for child in (child for token in tokens(page) for child in token.children or ()):
        target = child.attrGet("href") or child.attrGet("src")
        if target and "://" not in target:
            path, _, anchor = target.partition("#")
            yield ((page.parent / path).resolve() if path else page), anchor


def sources():
    packages = [each.parent for each in ROOT.glob("*/__init__.py")]
    yield ROOT / "Makefile"
    for folder in (*packages, ROOT / "examples"):
        yield from (each for each in folder.rglob("*") if each.suffix in (".py", ".yaml", ".tpl"))


def test_links_lead_to_files_and_headings():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_pages_that_the_source_names_exist():
    named = {
        (str(file.relative_to(ROOT)), path)
        for file in sources()
        for path in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())
    }
    assert named
    assert [(file, path) for file, path in named if not (ROOT / path).exists()] == []
