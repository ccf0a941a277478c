"""Reads the option tables of a built wsfs, from its --help."""

import re
import subprocess
from typing import NamedTuple


class Row(NamedTuple):
    """An option, a rule, or a subcommand's line in the overview."""

    heading: str
    letter: str
    name: str
    value: str
    help: str


class Subcommand(NamedTuple):
    name: str
    heading: str
    arguments: str
    summary: str
    details: str
    options: list[Row]


def help_of(wsfs: str, *topic: str) -> str:
    return subprocess.run([wsfs, "help", *topic], check=True, stdout=subprocess.PIPE, text=True).stdout


def rows_of(text: str) -> list[Row]:
    return [
        Row(heading, *row)
        for heading, block in re.findall(r"^(\S.*):\n((?:  .*\n)+)", text, re.M)
        for row in re.findall(r"^ +(?:(-\w), )?(\S+)(?: (\S.*?))?  +(\S.*)", block, re.M)
    ]


def rules(wsfs: str) -> list[Row]:
    return rows_of(help_of(wsfs, "rules"))


def subcommands(wsfs: str) -> list[Subcommand]:
    found = []
    for row in rows_of(help_of(wsfs)):
        head, mark, options = help_of(wsfs, row.name).partition("\nOptions:\n")
        usage, _, *details = head.rstrip().split("\n\n")
        arguments = usage.partition("[OPTION...]")[2].strip()
        found.append(Subcommand(row.name, row.heading, arguments, row.help, "\n\n".join(details), rows_of(mark + options)))
    return found
