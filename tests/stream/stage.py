"""A stream on a shared sandbox, with commands run in this process to save a start of Python each."""

import dataclasses
import re
import sys
from collections import defaultdict
from datetime import timedelta

import pytest

from provisioner.cli import main
from provisioner.cloud import Cloud
from provisioner.cloud.project import Project
from provisioner.sandbox import session
from provisioner.stream.reader import Reader
from provisioner.target import sandbox_target
from provisioner.watch import Watcher, inspection, recording
from pubsub_policies.losses import accept_losses
from tests import streams
from tests.support import Ran


def changes(count, tables=3, start=0, pad=0):
    return [b"I\tshop\tt%d\t%d\t%s" % (n % tables, n, b"x" * pad) for n in range(start, start + count)]


def by_file(records):
    """What a folder should hold, for tables with plain names."""
    files = defaultdict(list)
    for record in records:
        files[b".".join(record.split(b"\t")[1:3]).decode() + ".ckt"].append(record + b"\n")
    return {name: b"".join(lines) for name, lines in files.items()}


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".read-journal")}


def counters(ran):
    """Submitted, delivered and errors, from the last line."""
    pattern = r"QUEUE: shutdown \(pubsub, submitted=(\d+), delivered=(\d+), errors=(\d+)\)"
    return tuple(map(int, re.fullmatch(pattern, ran.stdout.splitlines()[-1]).groups()))


class Stage:
    def __init__(self, sandbox, folder, capsys, text, build):
        self.sandbox, self.folder, self._capsys = sandbox, folder, capsys
        self.migration = streams.write(folder, text)
        self.project = self.migration.project
        self.subscription = self.migration.subscriptions[0]
        self.target = sandbox_target(sandbox)
        self.cloud = Cloud(self.target, self.project, self.migration.region)
        if build:
            streams.build(self.target, self.migration)
        self.out = folder / "out"

    def run(self, command, *args, code=0):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as end:
            patch.setattr(sys, "argv", ["provisioner", command, "orders", *map(str, args)])
            main()
        ran = Ran(end.value.code, *self._capsys.readouterr())
        assert ran.code == code, ran.output
        return ran

    def publish(self, records, *args, code=0):
        (self.folder / "in.ckt").write_bytes(b"".join(record + b"\n" for record in records))
        return self.run("publish", "in.ckt", *args, code=code)

    def read(self, *args, outdir="out", code=0):
        return self.run("read", "--outdir", outdir, "--idle", "0", *args, code=code)

    def switch(self, **settings):
        self.sandbox.switch(self.project, **settings)

    def send(self, *messages, topic=0):
        """Publish as a connector does. Each message is its data, ordering key and attributes."""
        for data, key, attributes in messages:
            message = {"data": data, "ordering_key": key, "attributes": attributes}
            self.cloud.publisher.publish(topic=self.migration.topics[topic].path, messages=[message])

    def readings(self):
        return Watcher().read(Project(self.cloud), self.migration)

    def inspect(self, in_state=()):
        return inspection.inspect(self.readings(), self.migration, in_state)

    def provision(self, *confirmed, apply=lambda: None, in_state=()):
        """What `provision` does around Terraform, whose part `apply` plays. Returns the gaps that it accepted."""
        found = self.inspect(in_state)
        created = {case.path for case in found.cases if case.evidence.live is None or case.evidence.is_broken}
        accepted = [gap for gap in accept_losses(found.findings(), confirmed) if gap.confirmed]
        recording.before_apply(found, created)
        apply()
        recording.after_apply(found, created, {gap.resource for gap in accepted})
        return accepted

    def update(self, kind, **settings):
        """Change the first topic or subscription."""
        client = self.cloud.publisher if kind == "topic" else self.cloud.subscriber
        path = self.migration.topics[0].path if kind == "topic" else self.subscription.path
        request = {kind: {"name": path, **settings}, "update_mask": {"paths": list(settings)}}
        self.cloud.call(getattr(client, f"update_{kind}"), **request)

    def retain(self, kind, seconds):
        self.update(kind, message_retention_duration=timedelta(seconds=seconds))

    def dead_letter(self, subscription=None):
        """Be a consumer that fails on every message, until all are dead letters."""
        path = (subscription or self.subscription).path
        reader = Reader(self.cloud, path)
        while self.sandbox.backlog(path)["unacked"]:
            reader.nack([delivery.ack_id for delivery in reader.pull(0)])

    def advance(self, seconds):
        self.sandbox.advance(self.project, seconds)

    def unacked(self):
        return self.sandbox.backlog(self.subscription.path)["unacked"]

    def callers(self, method):
        return {call["member"] for call in self.sandbox.calls(self.project) if call["method"] == method}


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with session.join(tmp_path_factory.mktemp("sandbox")) as joined:
        yield joined


@pytest.fixture
def make(sandbox, tmp_path, monkeypatch, capsys):
    """Makes the migration `orders`, from the spec's other keys."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROVISIONER_SANDBOX", str(sandbox.folder))
    return lambda text="", build=True: Stage(sandbox, tmp_path, capsys, text, build)


@pytest.fixture
def as_on_gcp(monkeypatch):
    """The sandbox, but asking for consent as Google Cloud does."""
    monkeypatch.setattr(
        "provisioner.target.sandbox_target", lambda joined: dataclasses.replace(sandbox_target(joined), rehearsal=False)
    )
