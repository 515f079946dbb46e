"""Wraps a rendered stream in a self-contained Terraform root, with its provider, its backend and the modules."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from provisioner.engine import render_hcl, toolchain
from provisioner.engine.render_hcl import Block, Code
from provisioner.engine.render_modules import module_files
from provisioner.engine.render_stream import StreamRenderer
from provisioner.formats.files import write_private
from provisioner.spec.migration import Migration

HEADER = "# Rendered by pubsub-provisioner.\n"

DELETION_POLICY = Block(
    ("variable", "deletion_policy"),
    {
        "description": "To delete a topic or subscription and what it holds, apply DELETE first.",
        "type": Code("string"),
        "default": "PREVENT",
    },
)
PROJECT = Block(("variable", "project"), {"description": "The Google Cloud project's id.", "type": Code("string")})
PROVIDER = Block(("provider", "google"), {"project": Code("var.project"), "add_terraform_attribution_label": False})


@dataclass(frozen=True)
class Extras:
    """A root holds these for one run only."""

    # Each address maps to the id of a resource that exists already.
    imports: Mapping[str, str] = field(default_factory=dict)
    # Each old address maps to its new one.
    moves: Mapping[str, str] = field(default_factory=dict)
    # An empty root has no resources, so its plan deletes all that the state holds.
    empty: bool = False
    # A root that is run by hand impersonates this account itself. Our own runs are given its credentials.
    deployer: str | None = None


def state_prefix(migration: Migration) -> str:
    return f"{migration.spec.state.prefix}/{migration.target}/{migration.name}/{migration.project}"


def files(migration: Migration, bucket: str | None, extras: Extras = Extras()) -> dict[str, str]:
    """Return the root's files by relative path. Without a `bucket`, the state is kept beside them."""
    identity = {"impersonate_service_account": extras.deployer}
    provider = Block(PROVIDER.head, {**PROVIDER.arguments, **identity})
    backend = []
    if bucket:
        backend.append(Block(("backend", "gcs"), {"bucket": bucket, "prefix": state_prefix(migration), **identity}))
    blocks = [settings(toolchain.PINS[toolchain.PROVIDER], *backend), provider, PROJECT, DELETION_POLICY]
    if not extras.empty:
        stream = StreamRenderer(migration)
        blocks += stream.blocks(migration.labels)
        blocks += stream.outputs(Code("module.account.email"))
        blocks += [Block(("moved",), {"from": Code(old), "to": Code(new)}) for old, new in extras.moves.items()]
        blocks += import_blocks(extras.imports)
    return {
        "main.tf": f"{HEADER}\n{render_hcl.text(blocks)}",
        "terraform.tfvars.json": json.dumps({"project": migration.project}) + "\n",
        **module_files(),
    }


def addresses(migration: Migration) -> dict[str, str]:
    """Return where the state holds each topic and subscription, by path."""
    return StreamRenderer(migration).addresses()


def table_grants(migration: Migration) -> dict[str, str]:
    """Return what each grant outside a module is on, by its address without any `[…]`."""
    return {granting.block.address: granting.grants[0].resource for granting in StreamRenderer(migration).grant_blocks}


def settings(provider_version: str, *more: Block) -> Block:
    google = {"source": "hashicorp/google", "version": provider_version}
    providers = Block(("required_providers",), {"google": google})
    return Block(("terraform",), {"required_version": ">= 1.9"}, [providers, *more])


def import_blocks(imports: Mapping[str, str]) -> list[Block]:
    return [Block(("import",), {"to": Code(address), "id": found}) for address, found in imports.items()]


def write(folder: Path, contents: Mapping[str, str]) -> None:
    """Only the owner may read the files, because a push endpoint in them often holds a token."""
    for name, text in contents.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path, text.encode())
