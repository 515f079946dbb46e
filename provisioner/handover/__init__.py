"""`render`: writes a migration as Terraform that someone else can run, or take over."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from provisioner.engine import render, render_hcl
from provisioner.engine.render_hcl import Block
from provisioner.engine.render_modules import module_files
from provisioner.errors import BadInput
from provisioner.handover.module import Module
from provisioner.spec import Migration

# This is a range, so that it meets whatever 7.x the caller has pinned. 7.33 is the first with deletion_policy.
_PROVIDER_VERSIONS = ">= 7.33"
_HEADER = "# Written by pubsub-provisioner for you to keep and edit.\n"


def own_root(migration: Migration) -> dict[str, str]:
    """Return the root that `provision` applies, with its addresses and its state."""
    if migration.target == "gcp":
        return render.files(migration, migration.spec.state.bucket, render.Extras(deployer=migration.spec.deployer))
    return render.files(migration, None)


def child_module(module: Module, imports: Mapping[str, str]) -> dict[str, str]:
    """Return the module, and a root in example/ that calls it. Terraform allows `import` only in a root."""
    name = re.sub(r"^(?=\d)|[^\w-]", "_", module.migration.name)
    call = Block(("module", name), {"source": "../", **module.required})
    imports = {f"{call.address}.{address}": found for address, found in imports.items()}
    provider = Block(render.PROVIDER.head, {**render.PROVIDER.arguments, "project": module.migration.project})
    example = [render.settings(_PROVIDER_VERSIONS), provider, call, *render.import_blocks(imports)]
    return _files(module, {"example/main.tf": example})


def importing_root(module: Module, imports: Mapping[str, str]) -> dict[str, str]:
    more = {"provider.tf": [render.PROVIDER], "imports.tf": render.import_blocks(imports)}
    values = json.dumps(module.required, indent=2, ensure_ascii=False)
    return _files(module, more) | {"terraform.tfvars.json": f"{values}\n"}


def _files(module: Module, more: Mapping[str, list[Block]]) -> dict[str, str]:
    blocks = {
        "main.tf": module.main,
        "variables.tf": module.variables,
        "outputs.tf": module.outputs,
        "versions.tf": [render.settings(_PROVIDER_VERSIONS)],
        **more,
    }
    files = {name: f"{_HEADER}\n{render_hcl.text(content)}" for name, content in blocks.items()}
    if module.migration.spec.alerts is not None:
        files |= {name: text for name, text in module_files().items() if name.startswith("modules/alerts/")}
    return files


def write(folder: Path, files: Mapping[str, str]) -> None:
    """Our own root replaces an earlier one. Any other file may hold someone's edits, and is never changed."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file. Give --out a folder.")
    main = folder / "main.tf"
    was_our_root = main.is_file() and main.read_bytes().startswith(render.HEADER.strip().encode())
    if not (was_our_root and files["main.tf"].startswith(render.HEADER)):
        for name, text in files.items():
            path = folder / name
            if path.is_file() and path.read_bytes() != text.encode():
                raise BadInput(f"{path} exists, and may hold your edits. Give --out a new folder, and compare.")
    render.write(folder, files)
