"""Writes the `removed` blocks for the Terraform that managed a stream before `adopt`.

Left as it is, that Terraform would revert the stream's settings. With its resources simply deleted, it would destroy
them. Only its own state knows their addresses.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from provisioner.engine import record
from provisioner.engine.record import State
from provisioner.errors import BadInput
from provisioner.formats import suggest
from provisioner.formats.files import read_capped
from provisioner.spec import Migration
from pubsub_policies import paths
from pubsub_policies.names import without_keys

_MOST_BYTES = 200_000_000
_LOCAL_STATE = "terraform.tfstate"


def read_state(path: Path) -> dict[str, str]:
    """Return the id of each resource in a state file, by its address."""
    try:
        state: State = json.loads(read_capped(path, _MOST_BYTES))
        ids = {}
        for resource in state["resources"]:
            for instance in resource["instances"]:
                if resource["mode"] == "managed":
                    ids[record.address_of(resource, instance)] = str(instance["attributes"].get("id"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadInput(f"{path} is not a Terraform state. Save one with `terraform state pull > FILE`.") from error
    return ids


def blocks(migration: Migration, ids_by_address: dict[str, str]) -> str:
    """Return the blocks that make that Terraform forget the migration's resources, and the grants on them."""
    ours = _paths_of(migration)
    instances = defaultdict(list)
    for address in ids_by_address:
        instances[without_keys(address)].append(address)

    parts = []
    new_addresses = set(instances)
    for block, addresses in instances.items():
        adopted = [address for address in addresses if _resource_path(ids_by_address[address]) in ours]
        if len(adopted) == len(addresses):
            parts.append(_removed(block))
            continue
        # A `removed` block cannot name one instance, so each is first moved to an address of its own.
        for address in adopted:
            new_address = _unused_address(block, ids_by_address[address], new_addresses)
            new_addresses.add(new_address)
            parts.append(f"moved {{\n  from = {_as_hcl(address)}\n  to   = {new_address}\n}}\n")
            parts.append(_removed(new_address))
    return "\n".join(parts)


def blocks_for(migration: Migration, given: Path | None) -> dict[Path, str]:
    """Return the blocks by state file. Without a file, Terraform's local states in and just below here are tried."""
    if given:
        files = [given]
    else:
        files = [*Path().glob(_LOCAL_STATE), *sorted(Path().glob(f"*/{_LOCAL_STATE}"))]
    found = {}
    for file in files:
        # `adopt` has checked a file that it was given, and any other may be none of our business.
        with suppress(BadInput):
            if text := blocks(migration, read_state(file)):
                found[file] = text
    return found


def lines(blocks_by_file: dict[Path, str]) -> Iterator[str]:
    for file, text in blocks_by_file.items():
        yield (
            f"The Terraform of {file} still manages these resources, and would revert or destroy them. There, delete "
            "their `resource` blocks or `for_each` keys, write their ids where they were referred to, and add:"
        )
        yield from ["", *text.splitlines(), ""]


def lines_without_state(migration: Migration, types: Collection[str]) -> Iterator[str]:
    yield (
        "If another Terraform made these resources, it would revert or destroy them. There, replace each one's "
        "`resource` block, and those of its grants, with a block like this:"
    )
    for resource_type in dict.fromkeys(types):
        yield from ["", *_removed(f"{resource_type}.NAME").splitlines()]
    adopt = suggest.command("adopt", migration, "--old-state", "old.tfstate")
    yield from ["", f"For the exact blocks, run `terraform state pull > old.tfstate` there, and then {adopt}.", ""]


def _paths_of(migration: Migration) -> set[str]:
    found = {topic.path for topic in migration.all_topics}
    found |= {subscription.path for subscription in migration.all_subscriptions}
    if migration.schema:
        found.add(migration.schema.path)
    if migration.account.managed:
        found.add(paths.account(migration.account.email, migration.project))
    return found


def _resource_path(resource_id: str) -> str:
    """A grant's id starts with the four parts of its resource's path."""
    return "/".join(resource_id.split("/")[:4])


def _removed(address: str) -> str:
    return f"removed {{\n  from = {address}\n  lifecycle {{\n    destroy = false\n  }}\n}}\n"


def _unused_address(block: str, resource_id: str, taken: set[str]) -> str:
    resource_type = block.split(".")[-2]
    start = f"{resource_type}.adopted_{re.sub(r'[^A-Za-z0-9]+', '_', resource_id.split('/')[3])}"
    address, number = start, 1
    while address in taken:
        number += 1
        address = f"{start}_{number}"
    return address


def _as_hcl(address: str) -> str:
    """A key is the user's text, and HCL would take `${` or `%{` in it for the start of a template."""
    return address.replace("${", "$${").replace("%{", "%%{")
