"""Takes Terraform addresses apart, and writes Terraform's syntax."""

import json
import re
from collections.abc import Iterable, Mapping

from .model import Resource
from .names import QUOTED, without_keys

_MODULE_CALLS = rf"(?:module\.[^.\[]+(?:\[(?:{QUOTED}|\d+)\])?\.)+"


def module(address: str) -> str:
    """The part of an address that names its module instance, with the last dot. It is empty in the root module."""
    calls = re.match(_MODULE_CALLS, address)
    if calls is None:
        return ""
    return calls[0]


def local(address: str) -> str:
    """The address as it is written inside its own module."""
    return address.removeprefix(module(address))


def local_block(address: str) -> str:
    """The type and name of the block, such as `google_pubsub_topic.orders`."""
    return local(address).partition("[")[0]


def block_of(address: str) -> str:
    """The address without its own key."""
    return module(address) + local_block(address)


def key_of(address: str) -> str:
    """The instance's key as Terraform writes it, such as `"eu"` or `0`. It is empty without count or for_each."""
    return local(address).partition("[")[2].removesuffix("]")


def in_one_module(first: Resource, second: Resource) -> bool:
    return first.source == second.source and module(first.address) == module(second.address)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{")


def block(head: str, arguments: Mapping[str, str], inner_blocks: Iterable[str] = ()) -> str:
    """Write a block as `terraform fmt` would."""
    if not arguments:
        return f"{head} {{}}"
    width = max(map(len, arguments))
    lines = [f"{head} {{"]
    for name, value in arguments.items():
        lines.append(f"  {name:{width}} = {value}")
    for inner in inner_blocks:
        lines.append(f"  {inner}")
    return "\n".join([*lines, "}"])


def moved(old: str, new: str) -> str:
    return block("moved", {"from": old, "to": new})


def removed(address: str) -> str:
    """Make Terraform forget every instance of a block, and leave them as they are in Google Cloud."""
    return block("removed", {"from": without_keys(address)}, ["lifecycle { destroy = false }"])
