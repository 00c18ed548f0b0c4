"""The manual's links, and the files that it names, are there."""

import re

import pytest

from tests.docs.manual import PAGES, ROOT, code_in, headings, names, read, section

PACKAGE = ROOT / "tsadaemon"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        linked = (ROOT / page).parent / target if target else ROOT / page
        assert linked.exists(), target
        if anchor:
            assert anchor in {re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings(linked)}


def test_the_readme_lists_every_page():
    table = read("README.md").partition("## Manual")[2]
    assert set(re.findall(r"\(([\w/-]+\.md)", table)) == set(PAGES) - {"README.md"}


def test_every_image_is_shown():
    shown = {name for page in PAGES for name in re.findall(r"images/([\w.-]+)\)", read(page))}
    assert shown == {image.name for image in (ROOT / "docs/images").iterdir()}


@pytest.mark.parametrize("page", PAGES)
def test_source_files_named_exist(page):
    for path in code_in(read(page)):
        if re.fullmatch(r"[a-z_/]+/([a-z\d_]+\.py)?", path) and not path.startswith(("/", "tsa/")):
            assert (PACKAGE / path).exists() or (ROOT / path).exists(), path


def test_the_architecture_lists_the_folders_in_the_order_of_their_imports():
    folders = {f"{init.parent.name}/" for init in PACKAGE.glob("*/__init__.py")}
    assert names("architecture", "The folders") == folders
    layers = re.findall(r'"(\w+)"', re.search(r"^layers = (.*)", read("pyproject.toml"), re.M)[1])
    assert re.findall(r"^\| `(\w+)/`", section("architecture", "The folders"), re.M) == layers[::-1]
