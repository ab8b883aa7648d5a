"""Links lead somewhere, and the pages' lists of names agree with the code."""

import re
import tomllib
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

import hardwon
from hardwon import toolkit
from tests.support.manual import PAGES, inline, text, tokens
from tests.support.needs import ROOT

PROJECT = tomllib.loads(text("pyproject.toml"))


def links(page):
    urls = (t.attrs.get("href") or t.attrs["src"] for t in inline(page, "link_open", "image"))
    return [url for url in map(urlsplit, urls) if not url.scheme]


def anchors(page):
    titles = (t.content for before, t in pairwise(tokens(page)) if before.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def column(page, title, number):
    """The code spans in one column of the table whose first heading is `title`."""
    table = text(page).split(f"\n| {title} |")[1].split("\n\n")[0]
    cells = (row.split("|")[number] for row in table.splitlines()[2:])
    return re.findall("`([^`]+)`", " ".join(cells))


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    def resolves(url):
        target = (ROOT / page).parent / unquote(url.path) if url.path else ROOT / page
        return target.exists() and (not url.fragment or url.fragment in anchors(target))

    assert [url.geturl() for url in links(page) if not resolves(url)] == []


def test_the_readme_lists_each_page_and_extra():
    listed = {url.path for url in links("README.md")}
    assert {page for page in PAGES if page.startswith("docs/")} <= listed
    assert set(column("README.md", "Extra", 1)) == set(PROJECT["project"]["optional-dependencies"])


def test_the_changelog_has_this_version():
    assert PROJECT["project"]["version"] == hardwon.__version__
    # pip does not upgrade to a wheel of the version that it has, so new code needs a new one.
    newest = re.search("^## (.*)", text("CHANGELOG.md"), re.MULTILINE)[1]
    assert newest == ("Unreleased" if ".dev" in hardwon.__version__ else hardwon.__version__)


def test_the_architecture_has_the_layers_in_order():
    parts = [name.rstrip("/") for name in column("docs/architecture.md", "Part", 1)]
    layers = PROJECT["tool"]["importlinter"]["contracts"][0]["layers"]
    assert parts[::-1] == re.findall(r"\w+", " ".join(layers))


def test_the_architecture_points_at_code_that_exists():
    def exists(path, name):
        file = ROOT / "src/hardwon" / path
        definition = rf"^ *(def |class )?{name}\b(\(|:| =)"
        return file.exists() and (not name or re.search(definition, file.read_text("utf-8"), re.M))

    places = re.findall(r"`([\w/]+\.(?:py|html))(?:::(\w+))?`", text("docs/architecture.md"))
    assert ("curation/curate.py", "draft_run") in places
    assert [place for place in places if not exists(*place)] == []


def test_the_tables_of_names_are_true(store):
    run = store.start_run("run-1")
    for title, owner in (("`Store`", store), ("`Run`", run)):
        assert [n for n in column("docs/python.md", title, 1) if not hasattr(owner, n)] == []
    codes = {getattr(hardwon, name).code for name in column("docs/python.md", "Class", 1)}
    assert codes == set(column("docs/python.md", "Class", 2)) - {"offline"}

    owners = {"": toolkit, "hardwon": hardwon, "Store": hardwon.Store, "store": store, "run": run}
    for span in column("docs/import-export.md", "There", 2):
        if span not in ("hardwon mcp", "read"):
            owner, _, name = span.partition("(")[0].rpartition(".")
            assert hasattr(owners[owner], name), span
