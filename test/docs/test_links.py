"""Every link between the pages leads somewhere, and the README lists every page."""

import re

import pytest

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def read_prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def read_links(page):
    """Return the file and the anchor of each link that stays in the checkout."""
    prose = re.sub(r"`[^`]*`", "", read_prose(page))
    links = [link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose)]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in links]


def read_anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in read_links(page):
        assert path.exists()
        assert not anchor or anchor in read_anchors(path), f"{path.name} has no #{anchor}"


def test_readme_lists_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} <= {path for path, _ in read_links(readme)}
