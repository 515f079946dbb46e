"""Reads a file of waivers: a YAML list, alone or under `waivers`."""

from pathlib import Path

from provisioner.errors import BadInput
from provisioner.formats import yamlfile
from provisioner.report.common import printable
from pubsub_policies.waivers import EXAMPLE, Waiver, parse_waiver, waiver_problems


def read_waivers(path: str | Path) -> tuple[Waiver, ...]:
    document = yamlfile.read(Path(path))
    top: tuple[str, ...] = ()
    entries = document.data
    if isinstance(entries, dict) and "waivers" in entries:
        top = ("waivers",)
        entries = entries["waivers"]
    entries = entries or []
    if not isinstance(entries, list):
        raise BadInput(f"{path}:{document.line(top)}: this is not a list of waivers. Write each like: {EXAMPLE}")
    problems = list(document.repeats)
    for position, entry in enumerate(entries):
        for key, problem in waiver_problems(entry):
            problems.append((document.line((*top, position, key)), problem))
    if problems:
        raise BadInput("\n".join(printable(f"{path}:{line}: {problem}.") for line, problem in sorted(problems)))
    return tuple(map(parse_waiver, entries))
