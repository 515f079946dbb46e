"""One migration's Terraform folder and state, under `.provisioner/state/TARGET/PROJECT/NAME`."""

import glob
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from provisioner import progress
from provisioner.engine import driver, record, render
from provisioner.engine.driver import FLAG, Terraform, Watcher
from provisioner.engine.record import Record, State, holds_resources
from provisioner.engine.shared_provider import SharedProvider
from provisioner.errors import Refused
from provisioner.formats.files import OWNER_ONLY, write_private
from provisioner.spec import Migration
from provisioner.target import Target

_PLAN = "gated.tfplan"
_LOCAL_STATE = "terraform.tfstate"
# `init` acts only on a root's settings, and each module's name and source.
_READ_BY_INIT = re.compile(r'^terraform \{.*?^\}|^module "[^\n]*\n[^\n]*', re.MULTILINE | re.DOTALL)


def record_in(folder: Path) -> Record | None:
    """Return a workspace's record, if it may still stand for live resources."""
    found = record.read(folder)
    if found is None:
        return None
    if found.bucket or holds_resources(record.read_state(folder / _LOCAL_STATE)):
        return found
    return None


@contextmanager
def locked(
    target: Target, migration: Migration, own_terraform: str | None, provider: SharedProvider | None = None
) -> Iterator["Workspace"]:
    home = target.folder / ".provisioner"
    folder = home / "state" / target.name / migration.project / migration.name
    folder.mkdir(parents=True, exist_ok=True)
    _make_private(folder)
    (home / ".gitignore").write_text("*\n")
    with driver.held(folder / "run.lock", f"another run on {migration.name}"):
        driver.wait_for_orphan(folder)
        yield Workspace(target, migration, folder, own_terraform, provider)


def _make_private(folder: Path) -> None:
    """State, plans and logs can hold a push token, and earlier releases left them readable by all."""
    folder.chmod(0o700)
    for path in folder.iterdir():
        # Another run may be renaming its files.
        with suppress(FileNotFoundError):
            if path.is_file():
                path.chmod(OWNER_ONLY)


class Workspace:
    def __init__(
        self,
        target: Target,
        migration: Migration,
        folder: Path,
        own_terraform: str | None,
        provider: SharedProvider | None,
    ) -> None:
        self._target = target
        self._migration = migration
        self._own = own_terraform
        self._terraform = Terraform(
            folder, target.terraform_environment, own_terraform, migration.spec.engine, provider
        )
        self.folder = folder
        self.spec = os.path.relpath(migration.path.resolve(), target.folder.resolve())
        self.bucket = None if target.rehearsal else migration.spec.state.bucket
        self._own_rendering = record.digest(render.files(migration, self.bucket))

    def folders_of_this_name(self) -> list[Path]:
        """Return the workspaces that a migration of this name has for other targets and projects."""
        folders = self.folder.parents[2].glob(f"*/*/{glob.escape(self.folder.name)}")
        return [folder for folder in folders if folder != self.folder]

    def local_state(self) -> State:
        return record.read_state(self.folder / _LOCAL_STATE)

    @property
    def must_move(self) -> bool:
        """Until it is moved into the bucket, which only an apply does, local state stays the one in use."""
        return bool(self.bucket) and holds_resources(self.local_state())

    def rendering(self, migration: Migration) -> str:
        """Return a digest of the migration's Terraform root."""
        if migration is self._migration:
            return self._own_rendering
        return record.digest(render.files(migration, self.bucket))

    def plan(self, migration: Migration, extras: render.Extras, replace: Collection[str], parallelism: int) -> bytes:
        """Render and plan. Return the plan as JSON, and keep it for `apply`."""
        root = render.files(migration, None if self.must_move else self.bucket, extras)
        # With one slot for all three commands, a fleet's first applies can start while the others are being planned.
        with driver.planning_slots:
            _initialise(self._terraform, root)
            self._terraform.run(
                "plan", json=FLAG, out=_PLAN, lock_timeout="60s", replace=list(replace), parallelism=parallelism
            )
            return self._terraform.run("show", _PLAN, json=FLAG)

    def apply(self, watch: Watcher, parallelism: int, destroying: bool) -> None:
        """Apply the last plan, and nothing else."""
        purpose = "destroy" if destroying else "apply"
        with driver.applying_slots:
            self._terraform.run(
                "apply", _PLAN, watch=watch, purpose=purpose, json=FLAG, lock_timeout="60s", parallelism=parallelism
            )

    def remember(self, latest: Record) -> None:
        partial = self.folder / "record.partial"
        write_private(partial, latest.model_dump_json().encode())
        partial.replace(self.folder / record.FILE)

    def forget(self) -> None:
        (self.folder / record.FILE).unlink(missing_ok=True)

    def release(self, addresses: Collection[str]) -> None:
        """Stop managing resources, and leave them as they are. A `removed` block cannot name one instance."""
        self._terraform.run("state rm", *addresses, lock_timeout="60s")

    def set_guard(self, addresses: Collection[str], policy: str) -> None:
        """Set `deletion_policy` at some addresses.

        The provider reads that guard from the state alone. Editing it there needs no copy of the old configuration,
        and the push is refused if anyone wrote the state in between.
        """
        state, chosen = json.loads(self._terraform.run("state pull")), set(addresses)
        for resource in state["resources"]:
            for instance in resource["instances"]:
                if record.address_of(resource, instance) in chosen:
                    instance["attributes"]["deletion_policy"] = policy
        _push(self._terraform, {**state, "serial": state["serial"] + 1})

    def move_state(self) -> None:
        """Copy local state into the bucket, but never over other state."""
        local = self.local_state()
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            remote = Terraform(Path(folder), self._target.terraform_environment, self._own, self._migration.spec.engine)
            _initialise(remote, render.files(self._migration, self.bucket, render.Extras(empty=True)))
            there = json.loads(remote.run("state pull") or b"{}")
            # The same lineage means that an interrupted run has pushed it already.
            if holds_resources(there) and there["lineage"] != local["lineage"]:
                raise Refused(
                    f"gs://{self.bucket} holds other state for {self._migration.name}, and so does {self.folder}. "
                    "To go on with the bucket's, move that folder away and run this again."
                )
            if not holds_resources(there) or there["serial"] < local["serial"]:
                _push(remote, local)
        (self.folder / _LOCAL_STATE).replace(self.folder / "moved-to-bucket.tfstate")
        progress.say(f"Moved the state into gs://{self.bucket}/{render.state_prefix(self._migration)}")


def _initialise(terraform: Terraform, contents: Mapping[str, str]) -> None:
    folder = terraform.folder
    render.write(folder, contents)
    stamp = folder / ".terraform" / "initialised"
    wanted = record.digest(_READ_BY_INIT.findall(contents["main.tf"]), terraform.installation())
    if not stamp.exists() or stamp.read_text() != wanted:
        stamp.unlink(missing_ok=True)
        # The root pins the provider, and the lock file would hold on to the last release's.
        (folder / ".terraform.lock.hcl").unlink(missing_ok=True)
        terraform.run("init", reconfigure=FLAG, no_color=FLAG)
        stamp.write_text(wanted)


def _push(terraform: Terraform, state: State) -> None:
    with tempfile.NamedTemporaryFile("w", dir=terraform.folder, suffix=".json") as file:
        json.dump(state, file)
        file.flush()
        terraform.run("state push", file.name, lock_timeout="60s")
