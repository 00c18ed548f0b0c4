"""The manual's commands, options and links are the real ones."""

import re
from pathlib import Path

import pytest
import typer

from tsadaemon.cli import main
from tsadaemon_replay import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {
    name: typer.main.get_command(module.build_app()).commands
    for name, module in (("tsadaemon", main), ("tsa-replay", cli))
}


def invocations(page):
    """(program, command, options) wherever code shows one, in a block or inline."""
    text = page.read_text().replace("\\\n", " ")
    blocks = re.findall(r"^ {4}(.*)", text, re.M) + re.findall(r"^```\w*\n(.*?)^```", text, re.M | re.S)
    for code in "\n".join(blocks + re.findall(r"`([^`\n]+)`", text)).splitlines():
        for part in re.split(r"[|;]|&&| #", code):
            if found := re.match(r"\s*(?:\$ )?(?:\S*/)?(tsadaemon|tsa-replay) ([a-z]+)\b(.*)", part):
                yield found[1], found[2], re.findall(r"(?<![\w-])--[a-z][a-z-]*", found[3])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_commands_and_options_exist(page):
    for program, command, options in invocations(page):
        assert command in PROGRAMS[program], f"{program} {command}"
        real = {
            name for each in PROGRAMS[program][command].params for name in each.opts + each.secondary_opts
        }
        assert set(options) <= real | {"--help"}, f"{program} {command}"


def test_every_command_is_documented():
    shown = {(program, command) for page in PAGES for program, command, _ in invocations(page)}
    assert {(program, command) for program in PROGRAMS for command in PROGRAMS[program]} <= shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
