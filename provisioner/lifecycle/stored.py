"""Reads and writes what a migration has stored, on this machine or in its bucket, without starting Terraform."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

from google.api_core import exceptions

from provisioner import concurrency, connectors
from provisioner.cost import brief
from provisioner.engine import record, render
from provisioner.engine.record import Record, State
from provisioner.engine.workspace import record_in
from provisioner.lifecycle.context import Job
from provisioner.spec import Migration
from provisioner.verify import Receipt

STATE = "default.tfstate"


@dataclass(frozen=True)
class Stored:
    state: State
    record: Record | None


def before(job: Job) -> Stored:
    """Return the state and the record as they were when the run began."""
    return job.once("stored", lambda: _read(job))


def _read(job: Job) -> Stored:
    workspace = job.workspace
    if not workspace.bucket or workspace.must_move:
        return Stored(workspace.local_state(), record_in(workspace.folder))
    state_name, record_name = _object_name(job, STATE), _object_name(job, record.FILE)
    state, last = concurrency.each(partial(download, job, workspace.bucket), [state_name, record_name])
    return Stored(
        record.checked(state, f"gs://{workspace.bucket}/{state_name}"),
        record.parse(last, f"gs://{workspace.bucket}/{record_name}"),
    )


def current_state(job: Job) -> State:
    if job.workspace.bucket:
        return download(job, job.workspace.bucket, _object_name(job, STATE))
    return job.workspace.local_state()


def holds_resources(job: Job) -> bool:
    return record.holds_resources(before(job).state)


def ids(job: Job, resource_type: str) -> set[str]:
    """Return the ids of the resources of one type that the state held when the run began."""
    return record.ids_in(before(job).state, resource_type)


def receipt(job: Job) -> Receipt | None:
    last = before(job).record
    return last.receipt if last else None


def last_cost(job: Job) -> dict[str, Any] | None:
    last = before(job).record
    return last.cost if last else None


def last_connector_settings(job: Job) -> list[str] | None:
    last = before(job).record
    return last.connector_settings if last else None


def is_same_rendering(job: Job, migration: Migration) -> bool:
    """Return whether the last apply was of this same Terraform root."""
    last = before(job).record
    return last is not None and last.digest == job.workspace.rendering(migration)


def is_as_applied(job: Job) -> bool:
    """Return whether an apply of this same root finished, and nothing has touched its state since."""
    found = before(job)
    if found.record is None or found.record.state_digest != _digest(found.state):
        return False
    return is_same_rendering(job, job.migration)


def begin(job: Job, migration: Migration) -> None:
    """Record that an apply has begun, so that the state is known to stand for live resources."""
    _write(job, _record(job, migration, cost=last_cost(job), connector_settings=last_connector_settings(job)))


def finish(job: Job, migration: Migration, new_receipt: Receipt, state: State) -> None:
    latest = _record(
        job,
        migration,
        state_digest=_digest(state),
        receipt=dict(new_receipt),
        cost=brief.record(migration),
        connector_settings=connectors.printed_settings(job.migration),
    )
    _write(job, latest)


def forget(job: Job) -> None:
    job.workspace.forget()
    if job.workspace.bucket:
        with suppress(exceptions.NotFound):
            job.cloud.rest("DELETE", "storage", _rest_path(job.workspace.bucket, _object_name(job, record.FILE)))


def _record(job: Job, migration: Migration, **fields: Any) -> Record:
    workspace = job.workspace
    return Record(spec=workspace.spec, bucket=workspace.bucket, digest=workspace.rendering(migration), **fields)


def _write(job: Job, latest: Record) -> None:
    workspace = job.workspace
    workspace.remember(latest)
    if not workspace.bucket or workspace.must_move:
        return
    # A finished record that has not changed needs no upload.
    if latest.state_digest and latest == before(job).record:
        return
    query = {"uploadType": "media", "name": _object_name(job, record.FILE)}
    job.cloud.rest("POST", "storage", f"upload/storage/v1/b/{workspace.bucket}/o", latest.model_dump(), query)


def _digest(state: State) -> str:
    return record.digest(state.get("resources"))


def states_in(job: Job, bucket: str) -> list[str]:
    """Return the name of every Terraform state in a bucket.

    A bucket that is missing or closed to us counts as empty, because Terraform's own error says more.
    """

    def list_states() -> list[str]:
        with suppress(exceptions.Forbidden, exceptions.NotFound):
            items = job.cloud.pages("storage", f"storage/v1/b/{bucket}/o", "items", {"matchGlob": f"**/{STATE}"})
            return [item["name"] for item in items]
        return []

    return job.run.once.get(("states", bucket, job.migration.spec.deployer), list_states)


def download(job: Job, bucket: str, name: str) -> State:
    """Read an object. One that is absent or unreadable counts as empty, which always leads to starting Terraform."""
    with suppress(exceptions.Forbidden, exceptions.NotFound, ValueError, TypeError):
        return job.cloud.rest("GET", "storage", _rest_path(bucket, name), query={"alt": "media"})
    return {}


def _object_name(job: Job, file: str) -> str:
    return f"{render.state_prefix(job.migration)}/{file}"


def _rest_path(bucket: str, name: str) -> str:
    return f"storage/v1/b/{bucket}/o/{quote(name, safe='')}"
