"""The command line, as `--help` gives it."""

import re
from collections.abc import Iterator
from typing import Any

import typer

from dpa_tasks.cli.app import app
from tools.reference.markdown import one_line, table

_INTRODUCTION = """\
Every command takes `--help`, and `--home FOLDER` for the workspace, whose default is `DPA_HOME` or else
the current folder. A `TIME` is ISO 8601, in UTC unless it has an offset. Results go to standard output,
and progress to standard error. The exit status is 0 for success, 1 for a refusal or a held window, and 2
for wrong usage."""

_PLACEHOLDERS = {"int": "N", "float": "N", "path": "PATH", "file": "PATH", "directory": "PATH"}


def leaves(command: Any = None, name: str = "dpa") -> dict[str, Any]:
    """Each command that does something, by its whole name."""
    command = command or typer.main.get_command(app)
    inner = getattr(command, "commands", {})
    found = {whole: leaf for word in inner for whole, leaf in leaves(inner[word], f"{name} {word}").items()}
    return found or {name: command}


def paragraphs() -> Iterator[str]:
    commands = dict(sorted(leaves().items()))
    yield from ["# Commands", _INTRODUCTION]
    yield " · ".join(f"[{name.removeprefix('dpa ')}](#{name.replace(' ', '-')})" for name in commands)
    for name, command in commands.items():
        context = typer.Context(command)
        own = [parameter for parameter in command.params if parameter.name != "home"]
        yield from [f"## `{name}`", one_line(command.help)]
        yield table(["Takes", "Meaning", "Default"], (_row(parameter, context) for parameter in own))


def _row(parameter: Any, context: typer.Context) -> tuple[str, str, str]:
    meaning, _, default = (parameter.help or "").partition("Default: ")
    kind = parameter.display_type(context).strip("<>[]")
    choices = f" One of `{kind.replace('|', '`, `')}`." if "|" in kind else ""
    if parameter.param_type_name == "argument":
        name = (parameter.metavar or parameter.name).upper().strip("[].") + "..." * (parameter.nargs == -1)
        usage = name if parameter.required else f"[{name}]"
    elif parameter.is_flag:
        usage = " / ".join([*parameter.opts, *parameter.secondary_opts])
        default = parameter.opts[0] if parameter.default else default
    else:
        usage = f"{parameter.opts[0]} {parameter.metavar or _PLACEHOLDERS.get(kind.split()[0], 'TEXT')}"
    if not default and parameter.default not in (None, "") and not isinstance(parameter.default, bool):
        default = str(parameter.default)
    return f"`{usage}`", meaning + choices, re.sub(r"\.$", "", default)
