"""Does to a configuration what a report's fixes say, as a user would: to the letter, and all at once."""

import re
from pathlib import Path

import tree_sitter
import tree_sitter_hcl

from pubsub_policies import hcl
from tests.gate.support import objections

PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_hcl.language()))
SET = r"[Ss]et `(\w+) = (.+?)`(?: in the `(\w+)` block)?"
ADD_BLOCK = r"Add `(\w+ \{.+?\})`"
CHANGE = r"[Cc]hange `(.+?)` to `(.+?)`"
WAIVER = r"add `(- \{rule: .+?\})` to the --waivers file"


class Root:
    """A Terraform root in the `cli` fixture's folder, which must be the current one. It has its own sandbox."""

    def __init__(self, cli, *options):
        self._cli = cli
        self._options = options
        self._first = "terraform init && "

    def terraform(self, script):
        self._cli("sandbox", "exec", "--", "sh", "-c", self._first + script, code=0)
        self._first = ""

    def findings(self, flags=""):
        self.terraform(f"terraform plan {flags} -out=tfplan && terraform show -json tfplan > plan.json")
        options = list(self._options)
        if Path("waivers.yaml").exists():
            options.append("--waivers=waivers.yaml")
        _, findings = objections("plan.json", *options)
        return [finding for finding in findings if finding["status"] != "waived" and not finding.get("old")]


def fault(finding):
    return finding["rule"], finding.get("address"), finding.get("role")


def paste_all(findings):
    """Return the faults whose fix is Terraform, an exact edit or a waiver."""
    fixed = set()
    for finding in findings:
        # A block that several findings need comes with only the first of them.
        shares_a_block = any(other.get("hcl") and other["rule"] == finding["rule"] for other in findings)
        if _paste(finding) or (shares_a_block and re.match("Grant |Give the dead", finding["fix"])):
            fixed.add(fault(finding))
    return fixed


def _paste(finding):
    fix = finding["fix"]
    file = Path(finding.get("location", {}).get("file", "main.tf"))
    if "hcl" in finding:
        folder = file.parent if "hcl_module" in finding else Path()
        _append(folder / "pasted.tf", finding["hcl"])
    elif waiver := re.search(WAIVER, fix):
        _append(Path("waivers.yaml"), waiver[1])
    elif change := re.search(CHANGE, fix):
        _edit(file, finding["address"], lambda block: block.text.decode().replace(*change.groups()))
    elif added := re.search(ADD_BLOCK, fix):
        _edit(file, finding["address"], lambda block: _with_line(block, added[1]), unless=added[1])
    elif (setting := re.search(SET, fix)) and "re-creates a live" not in fix:
        addresses = [finding["address"]]
        if fix.startswith("In each of those grants"):
            addresses = finding["message"].rpartition(": ")[2].split(", ")
        for address in addresses:
            _edit(file, address, lambda block: _with_setting(block, *setting.groups()))
    else:
        return False
    return True


def _append(file, text):
    with file.open("a") as opened:
        opened.write(f"\n{text}\n")


def _edit(file, address, edited, unless=None):
    text = file.read_bytes()
    block = _child(PARSER.parse(text).root_node, "resource", *hcl.local_block(address).split("."))
    # The instances of a block each get the advice, which a user follows once.
    if unless is None or unless.encode() not in block.text:
        file.write_bytes(text[: block.start_byte] + edited(block).encode() + text[block.end_byte :])


def _child(node, *head):
    for body in (part for part in node.named_children if part.type == "body"):
        for child in body.named_children:
            words = [word.text.decode().strip('"') for word in child.named_children[: len(head)]]
            if tuple(words) == head:
                return child
    return None


def _with_line(block, line):
    head, _, body = block.text.decode().partition("{")
    return f"{head}{{\n{body[:-1].strip()}\n{line}\n}}"


def _with_setting(block, name, value, inner_name=None):
    if inner_name:
        child = _child(block, inner_name)
        if child is None:
            return _with_line(block, f"{inner_name} {{ {name} = {value} }}")
        new = _with_setting(child, name, value)
    else:
        child = _child(block, name)
        new = f"{name} = {value}"
        if child is None:
            return _with_line(block, new)
    start, end = child.start_byte - block.start_byte, child.end_byte - block.start_byte
    return block.text[:start].decode() + new + block.text[end:].decode()
