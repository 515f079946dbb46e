"""Unpacks what a release stored, and looks at the live project that goes with it."""

import json
import shutil
import sqlite3
import tarfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from provisioner.sandbox import session

PROJECT = "acme-prod"
ROOT = f"projects/{PROJECT}"
_HARMFUL = {"DeleteTopic", "DeleteSubscription", "DeleteServiceAccount", "DeleteAlertPolicy", "Seek"}


@contextmanager
def opened(release, stored_at, folder):
    source = Path(__file__).with_name(release)
    shutil.copytree(source / "migrations", folder / "migrations")
    with tarfile.open(source / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    # The clock goes back to the day that it was stored, or its backlogs and snapshots would have expired.
    offset = json.dumps(stored_at - time.time())
    with closing(sqlite3.connect(folder / ".provisioner/sandbox/state.sqlite")) as db, db:
        db.execute("INSERT OR REPLACE INTO documents VALUES ('clocks', ?, ?)", [PROJECT, offset])
    with session.join(folder) as sandbox:
        yield sandbox


def owned(sandbox, kind, migration):
    listed = sandbox.request("GET", f"pubsub/v1/{ROOT}/{kind}").get(kind, [])
    return [resource["name"] for resource in listed if resource["labels"]["migration"] == migration]


def grants(sandbox, migration):
    found = set()
    for path in owned(sandbox, "topics", migration) + owned(sandbox, "subscriptions", migration):
        for binding in sandbox.request("GET", f"pubsub/v1/{path}:getIamPolicy").get("bindings", []):
            found |= {(path, binding["role"], member) for member in binding["members"]}
    return found


def backlogs(sandbox, migration):
    return {path: sandbox.waiting(path) for path in owned(sandbox, "subscriptions", migration)}


def assert_provision_harms_nothing(cli, sandbox, migration):
    grants_before, backlogs_before = grants(sandbox, migration), backlogs(sandbox, migration)
    earlier_calls = len(sandbox.calls(PROJECT))
    ran = cli("provision", migration, "--format", "json", code=0)
    assert ran.json["changes"]["destroy"] == 0
    # The probe makes and deletes resources of its own.
    calls = [call for call in sandbox.calls(PROJECT)[earlier_calls:] if "/provisioner-" not in call["resource"]]
    assert not _HARMFUL & {call["method"] for call in calls}
    assert grants_before and grants(sandbox, migration) >= grants_before
    assert backlogs(sandbox, migration).items() >= backlogs_before.items()
    return ran


def assert_read_goes_on(cli):
    cli("read", "example", "--outdir", "out", "--idle", "1", code=0)
    assert {path.name: path.read_text() for path in (cli.folder / "out").glob("*.ckt")} == {
        "shop.orders.ckt": "I\tshop\torders\t1\nU\tshop\torders\t1\nD\tshop\torders\t1\n",
        "shop.users.ckt": "I\tshop\tusers\t7\n",
        "shop.items.ckt": "I\tshop\titems\t3\n",
    }


def assert_replace_is_finished(cli, sandbox):
    subscription = f"{ROOT}/subscriptions/halfway-reader"
    assert "unfinished-replace" in cli("provision", "halfway", "--format", "json", code=1).rules("fail")
    cli("replace", "halfway", code=0)
    assert sandbox.request("GET", f"pubsub/v1/{subscription}")["enableMessageOrdering"]
    assert sandbox.backlog(subscription)["unacked"] == 3
    assert owned(sandbox, "snapshots", "halfway") == []
