"""One sandbox for all these tests, and a project for each."""

from dataclasses import dataclass, replace

import pytest
from google.oauth2.credentials import Credentials

from provisioner import backoff
from provisioner.cloud import Cloud, expected
from provisioner.report import Report
from provisioner.sandbox import session
from provisioner.spec import Migration
from provisioner.target import sandbox_target
from provisioner.verify import Verifier
from pubsub_policies.waivers import apply_waivers
from tests import streams

SCHEMA = '{"type": "record", "name": "Change", "fields": [{"name": "row", "type": "string"}]}'
# Every key of a spec that makes a setting or a grant.
FULL = """
description: orders feed
labels: {team: data}
impersonators: [group:platform@example.com]
topic:
  retention: 7d
  storage_regions: [us-central1, us-east1]
  kms_key: projects/PROJECT/locations/us-central1/keyRings/cdc/cryptoKeys/orders
  schema: {type: avro, file: change.avsc}
subscriptions:
  reader: {drain: true, retention: 2d, ack_deadline: 90s}
  search:
    consumers: [group:search@example.com]
    filter: attributes.tenant = "eu"
    retry: {min_backoff: 0s}
    dead_letter: {}
  webhook: {push: {endpoint: "https://example.com/changes"}}
  warehouse: {bigquery: {table: PROJECT.cdc.orders}}
  archive: {cloud_storage: {bucket: PROJECT-archive}}
alerts: {channels: [projects/PROJECT/notificationChannels/123]}
"""


@dataclass
class Live:
    """A migration on the sandbox, and the ways in which tests change and judge it."""

    sandbox: session.Session
    migration: Migration
    cloud: Cloud

    def __post_init__(self):
        self.project, self.topic = self.migration.project, self.migration.topics[0].path
        self.email, self.member = self.migration.account.email, self.migration.account.member
        self.reader = self.migration.subscriptions[0].path

    def path(self, key):
        return self.migration.subscription(key).path

    def verify(self, probe=False, cloud=None, **options):
        """As a new process would, which remembers nothing of the project."""
        cloud = Cloud(replace((cloud or self.cloud).target), self.project, self.migration.region)
        result = Verifier().verify(cloud, self.migration, probe=probe, **options)
        return Report(apply_waivers(result.findings, self.migration.waivers), closing=result.lines)

    def methods(self):
        """Of every call on the project so far."""
        return [call["method"] for call in self.sandbox.calls(self.project)]

    def switch(self, **settings):
        self.sandbox.switch(self.project, **settings)

    def grant(self, kind, resource, role, member=None, **more):
        streams.grant(self.cloud, kind, resource, role, member or self.member, **more)

    def revoke(self, kind, resource, role, member=None):
        streams.revoke(self.cloud, kind, resource, role, member or self.member)

    def patch(self, path, **fields):
        kind = path.split("/")[2].removesuffix("s")
        self.sandbox.request("PATCH", f"pubsub/v1/{path}", {kind: fields, "updateMask": ",".join(fields)})

    def api(self, name, verb):
        self.sandbox.request("POST", f"serviceusage/v1/projects/{self.project}/services/{name}.googleapis.com:{verb}")

    def operator(self, *roles, member="user:dana@example.com"):
        """The connection of another operator, who holds these roles on the project."""
        for role in roles:
            self.grant("project", self.project, f"roles/{role}", member)
        target = replace(self.cloud.target, credentials=lambda: Credentials(self.sandbox.token_for(member)))
        return Cloud(target, self.project, self.migration.region)

    def names(self):
        """Of every topic and subscription in the project."""
        kinds = ("topics", "subscriptions")
        lists = {kind: self.sandbox.request("GET", f"pubsub/v1/projects/{self.project}/{kind}") for kind in kinds}
        return {resource["name"] for kind in kinds for resource in lists[kind].get(kind, ())}


def found(report, status, rule=None):
    return [finding for finding in report.findings if finding.status == status and rule in (None, finding.rule)]


def rules(report, status):
    return {finding.rule for finding in found(report, status)}


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    with session.join(tmp_path_factory.mktemp("verify")) as joined:
        yield joined


@pytest.fixture
def make(sandbox, tmp_path):
    """Writes a spec, and builds its stream unless `built` is false."""

    def make(text="", name="orders", project=None, built=True):
        (tmp_path / "migrations").mkdir(exist_ok=True)
        (tmp_path / "migrations" / "change.avsc").write_text(SCHEMA)
        migration, target = streams.write(tmp_path, text, name, project), sandbox_target(sandbox)
        cloud = streams.build(target, migration) if built else Cloud(target, migration.project, migration.region)
        return Live(sandbox, migration, cloud)

    return make


@pytest.fixture(autouse=True)
def _short_doubt(monkeypatch):
    """Many tests delete a resource, and each would wait to see whether its 404 passes."""
    monkeypatch.setattr(expected, "KNOWN_SECONDS", 0.01)


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between tries. They pass no real time; a test's `then` runs in each."""

    class Clock:
        def __init__(self):
            self.now, self.count, self.then = 0, 0, lambda seconds: None

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now, self.count = self.now + seconds, self.count + 1
            self.then(seconds)

    monkeypatch.setattr(backoff, "time", Clock())
    return backoff.time


@pytest.fixture
def run(cli, sandbox):
    """The command, on the same sandbox."""
    return lambda *args, **options: cli(*args, env={"PROVISIONER_SANDBOX": str(sandbox.folder)}, **options)
