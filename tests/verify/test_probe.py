"""The delivery probe catches a broker that lies, and leaves the stream alone."""

import json
import os
import signal
import subprocess
import time

import pytest

from provisioner import concurrency, spec
from provisioner.cloud import Cloud
from provisioner.stream.reader import Reader
from provisioner.stream.throwaway import Throwaway
from provisioner.verify import Verifier
from provisioner.verify.probe import copies
from provisioner.verify.probe import delivery as probe
from provisioner.verify.probe.delivery import ONCE, SEEK
from tests import streams
from tests.support import PROVISIONER, until, until_or_exit
from tests.verify.conftest import FULL, found, rules

LABEL = "provisioner-probe-until"
STEPS = {"delivery-order", "delivery-once", "seek"}
READS = ("Get", "List", "Test", "GenerateAccessToken")


@pytest.mark.parametrize(
    ("switch", "rule", "says"),
    [
        ("ignore_ordering", "delivery-order", "out of order"),
        ("disorder_after_nack", "delivery-order", "out of order"),
        ("accept_stale_acks", "delivery-once", "superseded"),
        ("redeliver_acked", "delivery-once", "came back"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_broker_that_does_not_honour_a_flag_fails_the_probe_alone(make, switch, rule, says, seed):
    live = make()
    live.switch(**{switch: True}, seed=seed)
    report = live.verify(probe=True)
    (failure,) = found(report, "fail")
    assert (failure.rule, failure.resource) == (rule, live.reader)
    assert says in failure.message
    assert not found(report, "unknown")
    assert "1 check failed" in report.closing[3]
    assert live.names() == {live.topic, live.reader}


def test_a_seek_that_never_purges_fails(make, monkeypatch):
    monkeypatch.setattr(probe, "PATIENCE_SECONDS", 1)
    live = make()
    live.switch(ignore_seek=True)
    assert rules(live.verify(probe=True), "fail") == {"seek"}


def test_a_seek_that_settles_late_passes(make):
    live = make()
    live.switch(seek_delay=60)
    running = concurrency.start(lambda: live.verify(probe=True))

    def pulled_after_the_seek():
        methods = [call["method"] for call in live.sandbox.calls(live.project)]
        return running.done() or ("Seek" in methods and methods[methods.index("Seek") :].count("ModifyAckDeadline") > 1)

    until(pulled_after_the_seek)
    assert not running.done()
    live.sandbox.advance(live.project, 60)
    assert rules(running.result(), "pass") >= STEPS


def test_a_real_backlog_is_left_exactly_as_it_was(make):
    live = make()
    for number in range(5):
        live.cloud.call(live.cloud.publisher.publish, topic=live.topic, messages=[{"data": b"%d" % number}])
    before = len(live.sandbox.calls(live.project))
    assert rules(live.verify(probe=True), "pass") >= STEPS
    assert live.sandbox.backlog(live.reader) == {"unacked": 5, "leased": 0, "delivered": 0}
    writes = [call for call in live.sandbox.calls(live.project)[before:] if not call["method"].startswith(READS)]
    assert writes
    assert all("/provisioner-probe-" in call["resource"] for call in writes), writes
    assert live.names() == {live.topic, live.reader}


def test_the_test_copy_has_only_flags_key_and_regions_and_exports_are_not_exercised(make, monkeypatch):
    live, seen = make(FULL), []
    remove = Throwaway.remove

    def look_then_remove(self):
        paths = (self.path("topic"), self.path("subscription"))
        seen.append([live.sandbox.request("GET", f"pubsub/v1/{path}") for path in paths])
        return remove(self)

    monkeypatch.setattr(Throwaway, "remove", look_then_remove)
    report = live.verify(probe=True)
    assert report.exit_code == 0
    ((topic, subscription),) = seen
    real = live.sandbox.request("GET", f"pubsub/v1/{live.topic}")
    copied = {"kmsKeyName", "messageStoragePolicy"}
    assert set(topic) == {"name", "labels", *copied}
    assert all(topic[key] == real[key] for key in copied)
    assert subscription["expirationPolicy"] == {"ttl": "86400s"}
    assert not any(map(subscription.get, ("filter", "pushConfig", "deadLetterPolicy", "retryPolicy")))
    assert not found(report, "warn", "delivery-order")
    (not_verified,) = [line for line in report.closing if line.startswith("Not verified")]
    assert "push and export delivery" in not_verified


def test_an_ordered_probe_never_waits_for_silence(make, monkeypatch):
    pull, sizes = Reader.pull, []
    monkeypatch.setattr(Reader, "pull", lambda *args: sizes.append(len(got := pull(*args))) or got)
    assert rules(make().verify(probe=True), "pass") >= STEPS
    assert min(sizes) > 0


@pytest.mark.parametrize(("switch", "failing"), [("seed", set()), ("redeliver_acked", {ONCE}), ("ignore_seek", {SEEK})])
def test_an_unordered_probe_has_only_silence_to_go_by(make, monkeypatch, switch, failing):
    monkeypatch.setattr(probe, "QUIET_SECONDS", 0.1)
    monkeypatch.setattr(probe, "PATIENCE_SECONDS", 0.5)
    live = make()
    live.switch(**{switch: 1 if switch == "seed" else True})
    verdicts = probe.probe(live.cloud, copies.Flags(ordering=False, exactly_once=True)).verdicts
    assert {finding.rule for finding in verdicts} == {ONCE, SEEK}
    assert {finding.rule for finding in verdicts if finding.status != "pass"} == failing


def test_a_run_probes_each_set_of_flags_once(make):
    first = make("subscriptions: {reader: {}, slow: {ack_deadline: 90s}}")
    second = make(name="second", project=first.project)
    third = make("topic: {storage_regions: [us-central1]}", name="third", project=first.project)
    verifier = Verifier()
    results = concurrency.each(lambda stream: verifier.verify(stream.cloud, stream.migration), (first, second, third))
    assert [len(found(result, "pass", SEEK)) for result in results] == [2, 1, 1]
    assert first.methods().count("Seek") == 2


@pytest.mark.parametrize(("refusals", "topics"), [(0, 1), (1, 2)])
def test_a_probe_made_ahead_is_used_only_if_it_passed(make, refusals, topics):
    live, verifier = make(), Verifier()
    before = live.methods().count("CreateTopic")
    live.switch(fail=[{"method": "CreateTopic", "status": "PERMISSION_DENIED", "count": refusals}])
    verifier.probe_ahead(live.cloud, live.migration)
    assert rules(verifier.verify(live.cloud, live.migration), "pass") >= STEPS
    assert live.methods().count("CreateTopic") - before == topics


def test_only_a_probe_that_passed_is_skipped_and_the_report_says_so(make):
    live = make()

    def verify(receipt):
        return Verifier().verify(live.cloud, live.migration, receipt=json.loads(json.dumps(receipt)))

    live.switch(accept_stale_acks=True)
    failed = verify(None)
    live.switch(accept_stale_acks=False)
    passed = verify(failed.receipt)
    skipped = verify(verify(passed.receipt).receipt)
    assert live.methods().count("Seek") == 2
    assert ("not probed again" in passed.lines[3], "not probed again" in skipped.lines[3]) == (False, True)
    live.patch(live.reader, enableExactlyOnceDelivery=False)
    assert found(verify(skipped.receipt), "pass", SEEK)


@pytest.mark.parametrize(
    "policy", [{"require_kms_key": True}, {"allowed_regions": ["us-central1"], "enforce_in_transit": True}]
)
def test_the_test_copy_meets_an_organisations_policy_as_the_stream_does(make, policy):
    key = "projects/PROJECT/locations/us-central1/keyRings/cdc/cryptoKeys/orders"
    live = make(f"topic: {{kms_key: {key}, storage_regions: [us-central1], enforce_in_transit: true}}")
    live.switch(**policy)
    assert live.verify(probe=True).exit_code == 0


def test_a_passing_404_and_an_empty_pull_decide_nothing(make):
    live = make()
    live.switch(passing_404s=2, empty_pulls=1)
    assert {finding.status for finding in live.verify(probe=True).findings} == {"pass"}


def test_a_waived_flag_is_not_probed_or_claimed(make):
    live = make(
        "subscriptions: {reader: {exactly_once: false}}\n"
        "waivers: [{rule: exactly-once, resource: orders-reader, reason: idempotent}]"
    )
    report = live.verify(probe=True)
    assert (report.exit_code, rules(report, "waived"), rules(report, "warn")) == (0, {"exactly-once"}, set())
    assert rules(report, "pass") & STEPS == {"delivery-order", "seek"}
    assert "exactly-once" not in report.closing[3]


@pytest.mark.parametrize("method", ["CreateTopic", "CreateSubscription", "Publish", "Pull", "Acknowledge", "Seek"])
def test_a_refused_step_is_unknown_and_the_test_copy_is_removed(make, method):
    live = make()
    live.switch(fail=[{"method": method, "status": "PERMISSION_DENIED"}])
    report = live.verify(probe=True)
    assert report.exit_code == 3
    assert "--no-probe" in found(report, "unknown", "seek")[0].fix
    assert live.names() == {live.topic, live.reader}


@pytest.mark.parametrize("method", ["CreateTopic", "CreateSubscription", "Publish", "Acknowledge", "DeleteTopic"])
def test_a_lost_answer_is_no_false_alarm(make, method):
    live = make()
    live.switch(fail=[{"method": method, "count": 1, "applied": True}])
    report = live.verify(probe=True)
    assert {finding.status for finding in report.findings} == {"pass"}
    assert live.names() == {live.topic, live.reader}


def test_a_test_copy_that_cannot_be_removed_is_reported(make):
    live = make()
    live.switch(fail=[{"method": "DeleteTopic", "status": "PERMISSION_DENIED"}])
    (warning,) = found(live.verify(probe=True), "warn", "probe-cleanup")
    assert live.names() == {live.topic, live.reader, warning.resource}


def stop_midway(live, how, *more):
    live.switch(stall_publishes=True)
    environment = {**os.environ, "PROVISIONER_SANDBOX": str(live.sandbox.folder)}
    command = [PROVISIONER, "verify", live.migration.path, *(stream.migration.path for stream in more)]
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        until_or_exit(process, lambda: len(live.names()) == 4 + 2 * len(more))
        process.send_signal(how)
    live.switch(stall_publishes=False)


@pytest.mark.parametrize("others", [0, 1])
def test_ctrl_c_removes_the_test_copy(make, others):
    live = make()
    more = [make(name="second", project=live.project) for _ in range(others)]
    before = live.names()
    stop_midway(live, signal.SIGINT, *more)
    assert live.names() == before


def test_only_a_test_copy_past_its_deadline_is_swept(make):
    live = make()
    stop_midway(live, signal.SIGKILL)
    left = live.names() - {live.topic, live.reader}
    assert len(left) == 2
    users = {"provisioner-probe-0123456789abcdef": {}, "provisioner-probe-mine": {LABEL: "1"}}
    for name, labels in users.items():
        live.sandbox.request("PUT", f"pubsub/v1/projects/{live.project}/topics/{name}", {"labels": labels})
    everything = live.names()

    # So far it looks just like the test copy of a run that is going on.
    assert live.verify(probe=True).exit_code == 0
    assert live.names() == everything
    for path in left:
        live.patch(path, labels={LABEL: str(int(time.time()) - 1)})
    assert live.verify(probe=False).exit_code == 0
    assert live.names() == everything
    assert live.verify(probe=True).exit_code == 0
    assert live.names() == everything - left


def test_streams_of_one_project_are_each_probed_in_their_own_region(make):
    american = make()
    path = make(name="european", project=american.project, built=False).migration.path
    path.write_text(path.read_text().replace("us-central1", "europe-west1"))
    european = spec.load(str(path))
    streams.build(american.cloud.target, european)

    verifier = Verifier(migrations=[american.migration, european])
    for migration in (american.migration, european):
        cloud = Cloud(american.cloud.target, american.project, migration.region)
        result = verifier.verify(cloud, migration, stream=verifier.read(cloud, migration))
        (probed,) = result.receipt["probed"]
        assert migration.region in json.loads(probed)
