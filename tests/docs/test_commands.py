"""The manual's commands and options are the real ones, and it has them all."""

import importlib.util
import re
import shlex

import pytest
import typer

from tests.docs.manual import PAGES, code_in, names, read, rows, section, shell_lines
from tsadaemon.cli import main
from tsadaemon_replay import cli

COMMANDS = {
    f"{program} {name}": command
    for program, module in (("tsadaemon", main), ("tsa-replay", cli))
    for name, command in typer.main.get_command(module.build_app()).commands.items()
}
INVOCATION = re.compile(r"((?:tsadaemon|tsa-replay) [a-z]+)\b([^#&|;]*)")


def options_of(command):
    return {name for each in COMMANDS[command].params for name in each.opts if name.startswith("--")}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def test_the_table_has_every_command_and_option():
    listed = {}
    for usage, _, options in rows(section("configuration", "Commands")):
        degradations = " ".join(names("drills", "Degrading it")) if "[degradations]" in options else ""
        listed[INVOCATION.search(usage)[1]] = options_in(f"{options} {degradations}")
    for option, exceptions in re.findall(
        r"^- `(--\w+) .* every command but (.*?)\.", section("configuration", "Commands"), re.M
    ):
        for command in listed:
            listed[command] |= set() if command.split()[1] in code_in(exceptions) else {option}
    assert listed == {command: options_of(command) for command in COMMANDS}


@pytest.mark.parametrize("page", PAGES)
def test_command_lines_parse(page):
    for found in filter(None, map(INVOCATION.match, shell_lines(page))):
        command = COMMANDS[found[1]]
        if "--help" not in found[2]:
            command.make_context(found[1], shlex.split(found[2]))  # raises on an option, value or argument


@pytest.mark.parametrize("page", PAGES)
def test_options_in_the_text_exist(page):
    for code in code_in(read(page)):
        if found := INVOCATION.match(code):
            assert options_in(found[2]) <= options_of(found[1]), code
        elif code.startswith("--"):
            assert options_in(code) <= {"--help"}.union(*map(options_of, COMMANDS)), code


@pytest.mark.parametrize("page", PAGES)
def test_make_targets_and_modules_exist(page):
    code = "\n".join(shell_lines(page) + code_in(read(page)))
    assert set(re.findall(r"^make (\w+)", code, re.M)) <= set(re.findall(r"^(\w+):", read("Makefile"), re.M))
    for module in re.findall(r"python -m ([\w.]+)", code):
        assert importlib.util.find_spec(module), module
