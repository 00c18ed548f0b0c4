"""Reads the manual's sections, tables and examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def read(page):
    return (ROOT / page).read_text()


def headings(page):
    return re.findall(r"^#+ (.*)", _FENCED.sub("", read(page)), re.M)


def section(page, heading):
    """The text under a heading, up to the next of the same level or a higher one."""
    _, marks, rest = re.split(rf"^(#+) {re.escape(heading)}\n", read(f"docs/{page}.md"), flags=re.M)
    return re.split(rf"^#{{1,{len(marks)}}} ", rest, flags=re.M)[0]


def code_in(text):
    return re.findall(r"`([^`\n]+)`", text)


def rows(text):
    """The cells of every table's rows, without the headings."""
    bodies = re.findall(r"^\|-[-|]*\n((?:\|.*\n)+)", text, re.M)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for body in bodies for line in body.splitlines()]


def names(page, heading, column=0):
    """What a section's tables name, as code, in one column."""
    return {name for row in rows(section(page, heading)) for name in code_in(row[column])}


def examples(text, language):
    return [body for kind, body in _FENCED.findall(text) if kind == language]


def shell_lines(page):
    """What is shown to be typed: indented lines, and those after a prompt."""
    text = read(page)
    return re.findall(r"^ {4}(.*)", _FENCED.sub("", text), re.M) + re.findall(r"^\$ (.*)", text, re.M)
