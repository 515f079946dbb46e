"""`verify` and `audit` as whole processes."""

from collections import Counter
from datetime import timedelta

from pubsub_policies.units import HOUR
from tests.verify.breakages import PUBLISHER, other, recreate
from tests.verify.conftest import found


def test_verify_says_what_it_proved(make, run):
    make()
    lines = run("verify", "orders", code=0).stdout.splitlines()
    assert [line.partition(":")[0] for line in lines[:7]] == [
        "Settings",
        "Identity",
        "Readers",
        "Delivery",
        "Backlog",
        "Source",
        "Not verified",
    ]
    assert lines[5] == "Source: the database was not checked (the spec has no `source`)."
    assert "sandbox" in lines[-1]


def test_a_fix_keeps_the_target_of_a_rehearsal(make, run):
    path = make(built=False).migration.path
    path.write_text(path.read_text().replace("target: sandbox", "target: gcp"))
    ran = run("verify", "orders", "--target", "sandbox", code=1)
    assert "`provisioner provision orders --target sandbox`" in ran.stdout
    assert "There are no alerts" in ran.stdout
    assert "Delivery: not probed" in ran.stdout


def test_a_stream_that_was_handed_over_is_mended_by_its_own_terraform(make, run):
    live = make("handed_over: true")
    recreate(live, enable_message_ordering=False, message_retention_duration=timedelta(days=7), labels={})
    live.revoke("topic", live.topic, PUBLISHER)
    # Re-creating it by hand also made a gap, which `verify` itself accepts.
    failures = [finding for finding in found(live.verify(), "fail") if finding.rule != "stream-gap"]
    assert len(failures) >= 4
    assert all("Terraform" in finding.fix and "provisioner " not in finding.fix for finding in failures)


def test_a_gap_is_accepted_here_only_for_a_stream_that_was_handed_over(make, run):
    live = make("handed_over: true")
    live.cloud.call(live.cloud.publisher.publish, topic=live.topic, messages=[{"data": b"change"}])
    live.sandbox.advance(live.project, 26 * HOUR)
    (gap,) = found(live.verify(), "fail")
    assert "--confirm orders-reader`" in gap.fix
    assert "(confirmed)" in run("verify", "orders", "--no-probe", "--confirm", "orders-reader", code=0).stdout
    assert live.verify().exit_code == 0
    make(built=False)
    assert "provisioner provision" in run("verify", "orders", "--confirm", "orders-reader", code=2).stderr


def test_a_fleet_reads_its_project_once_and_hides_no_failure(make, run):
    live = make()
    for name in ("second", "third"):
        make(name=name, project=live.project)
    live.patch(live.reader, ackDeadlineSeconds=10)
    live.migration.path.with_name("broken.yaml").write_text("project: [")
    before = len(live.sandbox.calls(live.project))
    ran = run("verify", "--all", "--no-probe", "--format", "json", code=2)
    assert {migration["name"]: migration["ok"] for migration in ran.json["migrations"]} == {
        "broken": False,
        "orders": False,
        "second": True,
        "third": True,
    }
    made = live.sandbox.calls(live.project)[before:]
    calls = Counter(tuple(call.values()) for call in made if call["method"] != "ListTimeSeries")
    assert max(calls.values()) == 1, calls.most_common(3)


def test_an_encrypted_key_is_bad_input(make, run, tmp_path):
    make(built=False)
    (tmp_path / "key.json").write_bytes(bytes(range(256)))
    assert "Wirekite encrypts" in run("verify", "orders", "--credentials-file", "key.json", code=2).stderr


def test_audit_takes_globs_and_waivers(make, run, tmp_path):
    live = make()
    other(live, "subscription")
    live.patch(live.reader, ackDeadlineSeconds=10)
    (tmp_path / "waivers.yaml").write_text("- {rule: ack-deadline, resource: orders-reader, reason: quick consumer}")
    command = ("audit", live.project, "--target", "sandbox", "--format", "json")
    assert "ordering" in run(*command, code=1).rules("fail")
    assert run(*command, "--cdc", "orders", "--waivers", "waivers.yaml", code=0).rules("waived") == {"ack-deadline"}


def test_audit_refuses_what_is_no_project_id(run):
    assert "not a project id" in run("audit", "My Project", code=2).stderr


def test_a_database_that_cannot_be_reached_is_unknown_unless_it_is_skipped(make, run):
    # Nothing listens on the discard port.
    make("connector: debezium\nsource: postgresql://debezium@127.0.0.1:9/shop\n")
    for command in (["verify", "orders", "--no-probe"], ["status", "orders"]):
        assert "source-connection" in run(*command, code=3).stdout
        assert "the database was not checked (--no-source)" in run(*command, "--no-source").stdout
