"""Some migrations on a sandbox, and a ledger of the changes that each consumer is owed.

Every command is held to three invariants:

1. Consent. It takes no change from a consumer unless its --confirm names that consumer.
2. No silent loss. If it judges a stream, it exits 0 only if each change that a consumer is owed can still be read, was
   named as lost by a command that failed, or was given up with --confirm.
3. No false alarm. While only harmless things have happened to a stream, it reports no gap there.
"""

import copy
import fnmatch
import json
import re
import shlex
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from subprocess import PIPE

import yaml

from provisioner.sandbox.session import SandboxError

PROJECT = "acme-prod"
ROOT = f"projects/{PROJECT}"
SHARED_ACCOUNT = f"aaa-cdc@{PROJECT}.iam.gserviceaccount.com"
SPECS = {
    "aaa": {"subscriptions": {"reader": {}}},
    "bbb": {"subscriptions": {"reader": {}}, "service_account": SHARED_ACCOUNT, "topic": {"retention": "2d"}},
    "ccc": {"subscriptions": {"reader": {"retention": "2d"}, "audit": {}}},
    "ddd": {"subscriptions": {"reader": {}}, "tables": ["shop.orders", "shop.users"]},
}
NO_CONSENT = "took changes without consent"
SILENT_LOSS = "passed over a loss"
FALSE_ALARM = "raised a false alarm"

_JUDGES = ("status", "verify", "provision", "adopt", "replace", "destroy")
_VERIFIERS = ("verify", "provision", "adopt", "replace")
_MOMENT = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"


@dataclass
class Consumer:
    """The program that reads one subscription."""

    migration: str
    key: str
    # A consumer of several tables has one subscription for each, and their ids all start with the stem.
    stem: str
    table: str | None
    filtered: bool = False
    # It has not started yet, or was removed with consent, so new changes are not meant for it.
    retired: bool = True
    # For each change that it has not read and nobody has accounted for, this holds when the publish began and ended.
    owed: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def name(self):
        return ".".join(filter(None, [self.stem, self.table]))

    @property
    def path(self):
        return f"{ROOT}/subscriptions/{self.name}"

    @property
    def topic(self):
        return ".".join(filter(None, [self.migration, self.table]))

    def is_named_by(self, confirmed):
        names = (self.name, self.stem, self.path, self.migration)
        return any(fnmatch.filter(names, pattern) for pattern in confirmed)

    def forget(self, ids):
        for message_id in list(ids):
            self.owed.pop(message_id, None)


@dataclass
class Outcome:
    code: int
    findings: list[dict]
    output: str

    @property
    def objections(self):
        return [finding for finding in self.findings if finding["status"] in ("fail", "unknown")]

    @property
    def asked_for(self):
        """The names that its objections say to confirm."""
        names = set()
        for finding in self.objections:
            for name in re.findall(r"--confirm ('[^']+'|[\w./-]*\w)", finding["fix"]):
                names.update(shlex.split(name))
        return sorted(names)


class World:
    def __init__(self, sandbox, program, names):
        self.sandbox, self.program = sandbox, program
        self.specs = copy.deepcopy({name: SPECS[name] for name in names})
        self.consumers = {}
        # Something has happened to these migrations that could lose a change, so an alarm there may be right.
        self.harmed = set()
        # The one filter in use does not match these changes.
        self.filtered_out = set()
        # If this is set, a command is killed as soon as the sandbox has answered it UNAVAILABLE.
        self.kill_when_refused = False
        self.missing_samples = []
        self.log = []
        for name in names:
            self.save(name)

    def save(self, migration):
        spec = {"project": PROJECT, "region": "us-central1", "target": "sandbox", **self.specs[migration]}
        (self.sandbox.folder / "migrations").mkdir(exist_ok=True)
        (self.sandbox.folder / "migrations" / f"{migration}.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))

    def now(self):
        return self.sandbox.now(PROJECT)

    def account(self, migration):
        email = self.specs[migration].get("service_account", f"{migration}-cdc@{PROJECT}.iam.gserviceaccount.com")
        return f"serviceAccount:{email}"

    def api(self, verb, path, body=None, member=None):
        """Return the answer, or None if the call was refused."""
        with suppress(SandboxError):
            return self.sandbox.request(verb, f"pubsub/v1/{path}", body, member=member)
        return None

    def wanted(self, migration):
        """Return a new consumer for each subscription of the spec. Steps pick on the first."""
        spec, consumers = self.specs[migration], []
        for key, written in spec["subscriptions"].items():
            stem = written.get("name", f"{migration}-{key}")
            consumers += [Consumer(migration, key, stem, table) for table in spec.get("tables", [None])]
        return consumers

    def is_wanted(self, consumer):
        return any(consumer.name == wanted.name for wanted in self.wanted(consumer.migration))

    def consumers_of(self, migration):
        return [consumer for consumer in self.consumers.values() if consumer.migration == migration]

    def waiting(self, consumer):
        live = self.api("GET", consumer.path)
        if not live or "bigqueryConfig" in live:
            return set()
        return set(self.sandbox.waiting(consumer.path))

    def can_pull(self, consumer):
        asked = {"permissions": ["pubsub.subscriptions.consume"]}
        return bool(self.api("POST", f"{consumer.path}:testIamPermissions", asked, self.account(consumer.migration)))

    def lost(self, consumer):
        if not self.can_pull(consumer):
            return set(consumer.owed)
        return consumer.owed.keys() - self.waiting(consumer)

    def run(self, command, migration, *options, confirm=()):
        """Run a command as a user does, bring the ledger up to date, and check the invariants."""
        self._forget_unwanted()
        lost_before = {name: self.lost(consumer) for name, consumer in self.consumers.items()}
        arguments = [command, migration, *options, *(f"--confirm={name}" for name in confirm)]
        if command in _VERIFIERS:
            arguments.append("--wait=1s")
        if command in _JUDGES:
            arguments.append("--format=json")
        outcome = self._execute(arguments)
        self._note(arguments, outcome)
        assert "Traceback" not in outcome.output, outcome.output

        for name, consumer in self.consumers.items():
            is_own = consumer.migration == migration
            if is_own and consumer.is_named_by(confirm):
                self._strike_confirmed(consumer, command, outcome, lost_before[name])
            if not self.api("GET", f"{ROOT}/snapshots/{name}-replace"):
                assert self.lost(consumer) <= lost_before[name], f"{command} {migration} {NO_CONSENT} from {name}"
            if is_own:
                self._strike_named(consumer, outcome)
                self._check_no_silent_loss(consumer, command, outcome)
        if migration not in self.harmed:
            gaps = [finding for finding in outcome.objections if finding["rule"] == "stream-gap"]
            assert all(gap["status"] == "unknown" and self.missing_samples for gap in gaps), f"{command} {FALSE_ALARM}"
        if command in ("provision", "replace", "adopt"):
            self.meet_consumers(migration, passed=outcome.code == 0)
        return outcome

    def meet_consumers(self, migration, passed=True):
        """A consumer is owed changes from when a command has reported its subscription ready."""
        for wanted in self.wanted(migration):
            live = self.api("GET", wanted.path)
            if not live:
                continue
            consumer = self.consumers.setdefault(wanted.name, wanted)
            # While a replace is unfinished, the filter that was agreed to is the one that counts.
            consumer.filtered = "filter" in live or (consumer.filtered and not passed)
            if passed and "bigqueryConfig" not in live:
                consumer.retired = False

    def _execute(self, arguments):
        earlier = len(self.sandbox.calls(PROJECT))
        command = [*self.program, *arguments]
        with subprocess.Popen(command, cwd=self.sandbox.folder, stdout=PIPE, stderr=PIPE, text=True) as process:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    stdout, stderr = process.communicate(timeout=0.1 if self.kill_when_refused else None)
                    break
                if any(call["status"] == "UNAVAILABLE" for call in self.sandbox.calls(PROJECT)[earlier:]):
                    process.kill()
                    return Outcome(process.wait(), [], "killed")
        if stdout.startswith("{"):
            return Outcome(process.returncode, json.loads(stdout)["findings"], stderr)
        return Outcome(process.returncode, [], stdout + stderr)

    def _note(self, arguments, outcome):
        self.log.append(f"{' '.join(arguments)} -> {outcome.code}")
        for finding in outcome.objections:
            self.log.append("    {status} {rule}: {resource}: {message}. {fix}".format_map(finding))
        if outcome.code and not outcome.findings:
            self.log.append(f"    {outcome.output.strip()[-400:]}")

    def _check_no_silent_loss(self, consumer, command, outcome):
        if outcome.code or command not in _JUDGES:
            return
        assert not self.lost(consumer), f"{command} {SILENT_LOSS} on {consumer.name}"
        if command in ("provision", "adopt") and not self.is_wanted(consumer):
            # Nothing reads or watches a subscription that the applied spec does not name, so its backlog would expire.
            assert not consumer.owed, f"{command} {SILENT_LOSS}: it abandoned the backlog of {consumer.name}"
            consumer.retired = True

    def _strike_named(self, consumer, outcome):
        for finding in outcome.findings:
            if finding["rule"] != "stream-gap" or finding["resource"] != consumer.path:
                continue
            # A gap is named to the user when it fails, and when it cannot be ruled out.
            if finding["status"] in ("fail", "unknown"):
                start, end = _span(finding["message"])
                for message_id in self.lost(consumer):
                    began, ended = consumer.owed[message_id]
                    if start <= ended and began <= end:
                        consumer.forget([message_id])

    def _strike_confirmed(self, consumer, command, outcome, lost_before):
        """Consent covers what the command said that it would lose, and no earlier loss that it did not mention."""
        if command == "replace":
            consumer.forget(self.filtered_out)
            consumer.filtered = True
            return
        if command == "destroy":
            consumer.forget(self.lost(consumer))
        elif command in ("provision", "adopt") and not self.is_wanted(consumer):
            consumer.forget(consumer.owed)
            consumer.retired = True
        else:
            consumer.forget(self.lost(consumer) - lost_before)
        live = self.api("GET", consumer.path)
        if command in ("provision", "destroy") and (not live or "bigqueryConfig" in live):
            consumer.retired = True

    def _forget_unwanted(self):
        """Nobody misses what was already lost to a consumer that the spec has dropped."""
        for consumer in self.consumers.values():
            if not self.is_wanted(consumer):
                consumer.forget(self.lost(consumer))
                consumer.retired |= not self.api("GET", consumer.path)


def _span(message):
    def moment(word, otherwise):
        found = re.search(f"{word} ({_MOMENT})", message.partition("may be lost")[0])
        if found is None:
            return otherwise
        return datetime.fromisoformat(found[1]).timestamp()

    return moment("from", 0), moment("until", float("inf"))
