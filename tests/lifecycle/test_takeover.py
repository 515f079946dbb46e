"""`adopt` and `replace`, on what someone built by hand."""

import random
import re
import shutil
from datetime import UTC, datetime

import pytest
from google.api_core import exceptions

from provisioner.cloud import iam
from provisioner.errors import Refused
from provisioner.lifecycle.recreate import recreate
from provisioner.stream import snapshots
from pubsub_policies.roles import TOKEN_CREATOR
from pubsub_policies.units import HOUR
from tests import streams
from tests.lifecycle.stage import ACCOUNT, NO_CHANGES, OTHER_TEAM, PROJECT
from tests.support import until_or_exit

WEEK = "subscriptions: {reader: {retention: 7d}}\n"
READER = "subscriptions/orders-reader"
THEIRS = ("roles/pubsub.subscriber", OTHER_TEAM)


def by_hand(stage, **settings):
    stage.create_account()
    stage.api("PUT", "topics/orders", {})
    stage.api("PUT", READER, {"topic": f"projects/{PROJECT}/topics/orders", **settings})
    stage.grant(READER, *THEIRS)


def records(numbers):
    return [f"I\tshop\ttable{number % 3}\t{number}" for number in numbers]


@pytest.mark.soak
def test_an_unordered_subscription_is_adopted_and_replaced_without_losing_a_record(stage):
    by_hand(stage)
    before, after = records(range(30)), records(range(30, 330))
    stage.publish(*before)
    manager = f"cloudresourcemanager/v1/projects/{PROJECT}"
    clean = stage.sandbox.request("POST", f"{manager}:getIamPolicy", {})["bindings"]
    wide = {"role": "roles/pubsub.editor", "members": [f"serviceAccount:{ACCOUNT}"]}
    stage.sandbox.request("POST", f"{manager}:setIamPolicy", {"policy": {"bindings": [*clean, wide]}})

    stage.write()
    assert "retention: 7d" in stage("adopt", "orders", code=1).stdout
    stage.write(WEEK)
    adopted = stage.judged("adopt", "orders", code=0)
    assert {"needs-replace", "excess-permission"} <= adopted.rules("warn")
    assert "remove-iam-policy-binding" in adopted.stdout
    assert stage.api("GET", READER)["enableExactlyOnceDelivery"]
    stage.sandbox.request("POST", f"{manager}:setIamPolicy", {"policy": {"bindings": clean}})

    warnings = stage.judged("replace", "orders", code=0).rules("warn")
    assert "carried-order" in warnings
    assert "stream-gap" not in warnings
    assert THEIRS in stage.grants(READER)
    assert stage.names("snapshots") == []

    (stage.folder / "more.ckt").write_text("\n".join(after) + "\n")
    stage("publish", "orders", "more.ckt", code=0)
    stage("read", "orders", "--outdir", "out", "--idle", "1", code=0)
    files = [path.read_text().splitlines() for path in sorted((stage.folder / "out").glob("*.ckt"))]
    assert sorted(line for lines in files for line in lines) == sorted(before + after)
    assert [[line for line in lines if line in after] for lines in files] == [after[0::3], after[1::3], after[2::3]]

    assert "we did not create it" in stage("destroy", "orders", "--confirm", "orders", code=0).stdout
    assert (stage.names("topics"), stage.accounts()) == ([], [ACCOUNT])


def test_adopt_refuses_what_it_would_break(stage):
    stage.write(WEEK)
    by_hand(stage, pushConfig={"pushEndpoint": "https://example.com/"}, labels={"migration": "other"})
    refused = stage.judged("adopt", "orders", code=1)
    assert refused.rules("fail") == {"adopt-setting", "unmanaged"}
    assert 'set `subscriptions.reader.push.endpoint` to "https://example.com/"' in str(refused.json["findings"])

    stage.write(WEEK + "topic: {name: elsewhere}")
    assert stage.judged("adopt", "orders", code=1).rules("fail") == {"orphaned"}
    assert stage.api("GET", READER)["pushConfig"]["pushEndpoint"] == "https://example.com/"


def test_adopt_names_each_setting_that_the_spec_would_strip_and_keeps_it_once_given(stage):
    writer = f"bq-writer@{PROJECT}.iam.gserviceaccount.com"
    table = f"{PROJECT}.raw.events"
    stage.create_account("bq-writer")
    policy = {"bindings": [{"role": "roles/bigquery.dataEditor", "members": [f"serviceAccount:{writer}"]}]}
    stage.sandbox.request("POST", f"bigquery/{iam.table_path(table)}:setIamPolicy", {"policy": policy})
    stage.write()
    with stage.job() as job:
        streams.grant(job.cloud, "account", writer, TOKEN_CREATOR, streams.agent(job.cloud))
    export = {"table": table, "useTableSchema": True, "dropUnknownFields": True, "serviceAccountEmail": writer}
    by_hand(stage, enableMessageOrdering=True, ackDeadlineSeconds=120, bigqueryConfig=export)

    def write(reader="", bigquery=""):
        bigquery = f"bigquery: {{table: {table}, columns: table_schema, {bigquery}}}"
        stage.write(f"alerts: {{}}\nsubscriptions: {{reader: {{retention: 7d, {bigquery}, {reader}}}}}")

    write()
    refused = stage.judged("adopt", "orders", code=1)
    fixes = " ".join(finding["fix"] for finding in refused.findings("fail"))
    assert dict(re.findall(r"set `subscriptions.reader.(\S+)` to (\S+)", fixes)) == {
        "ack_deadline": '"120s"',
        "bigquery.drop_unknown_fields": "true",
        "bigquery.service_account": f'"{writer}"',
    }
    write("ack_deadline: 2m", f"drop_unknown_fields: true, service_account: {writer}")
    stage("adopt", "orders", code=0)
    assert export.items() <= stage.api("GET", READER)["bigqueryConfig"].items()

    shutil.rmtree(stage.workspace)
    earlier = len(stage.writes())
    stage("adopt", "orders", code=0)
    assert not [method for method, _ in stage.writes()[earlier:] if "Dashboard" in method or "Alert" in method]


def test_replace_stops_at_an_absent_subscription_and_at_retained_messages(stage):
    stage.write(WEEK)
    assert "orders-reader does not exist" in stage("replace", "orders", code=1).stderr

    by_hand(stage, retainAckedMessages=True)
    refused = stage.judged("replace", "orders", "--yes", code=1)
    assert "backlog-loss" in refused.rules("fail")
    assert "retains acked messages" in refused.stdout
    assert stage.api("GET", READER)["retainAckedMessages"]


def test_a_new_filter_needs_confirm_and_a_failed_snapshot_deletes_nothing(stage):
    hook = "retention: 7d, push: {endpoint: 'https://example.com/'}"
    by_hand(stage, enableMessageOrdering=True, pushConfig={"pushEndpoint": "https://example.com/"})
    stage.write(f"subscriptions: {{reader: {{{hook}}}}}")
    stage("adopt", "orders", code=0)
    stage.publish("kept", attributes={"eu": ""})
    stage.publish("dropped")

    stage.write(f"subscriptions: {{reader: {{{hook}, filter: 'attributes:eu'}}}}")
    assert stage.judged("replace", "orders", "--yes", code=1).rules("fail") == {"backlog-loss"}
    stage.sandbox.switch(PROJECT, fail=[{"method": "CreateSnapshot", "status": "FAILED_PRECONDITION"}])
    assert "nothing was deleted" in stage("replace", "orders", "--confirm", "orders-reader", code=3).stderr
    assert stage.unacked("orders-reader") == 2

    stage.sandbox.switch(PROJECT, fail=[{"method": "Seek", "status": "INVALID_ARGUMENT"}])
    stage("replace", "orders", "--confirm", "orders-reader", code=3)
    assert not stage.api("GET", READER)["pushConfig"], "it must stay pull until the seek has settled"
    stage.sandbox.switch(PROJECT, fail=None)
    stage.publish("meanwhile", attributes={"eu": ""})
    for command in ("provision", "verify"):
        assert "unfinished-replace" in stage.judged(command, "orders", code=1).rules("fail")

    stage("replace", "orders", code=0)
    assert stage.api("GET", READER)["pushConfig"]["pushEndpoint"] == "https://example.com/"
    assert (stage.unacked("orders-reader"), THEIRS in stage.grants(READER)) == (2, True)


def test_a_replace_that_is_resumed_too_late_keeps_the_snapshot_until_the_retention_is_raised(stage, capsys):
    def replace(retention):
        stage.write(f"subscriptions: {{reader: {{retention: {retention}}}}}")
        with stage.job() as job:
            (wanted,) = job.migration.subscriptions
            recreate(job.cloud, job.migration, wanted, snapshots.find(job.cloud, wanted.journal))

    by_hand(stage, messageRetentionDuration="86400s")
    stage.publish("oldest")
    stage.sandbox.switch(PROJECT, fail=[{"method": "Seek", "status": "INVALID_ARGUMENT", "count": 1}])
    with pytest.raises(exceptions.BadRequest):
        replace("1d")
    printed = datetime.strptime(capsys.readouterr().err.split("before ")[1][:16], "%Y-%m-%dT%H:%M").replace(tzinfo=UTC)
    assert 23 * HOUR < printed.timestamp() - stage.sandbox.now(PROJECT) < 24 * HOUR

    stage.sandbox.advance(PROJECT, 25 * HOUR)
    with pytest.raises(Refused, match="retention: 7d"):
        replace("1d")
    replace("7d")
    assert (stage.unacked("orders-reader"), THEIRS in stage.grants(READER)) == (1, True)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(4))
def test_replace_survives_a_kill_after_any_call(stage, seed):
    """Each round flips the ordering, and is killed a seeded number of API calls after its snapshot."""
    waiver = "waivers: [{rule: ordering, resource: orders-reader, reason: test}]\n"
    by_hand(stage, enableMessageOrdering=True)
    stage.write(WEEK)
    stage("adopt", "orders", code=0)
    grants, published = stage.grants(READER), 0
    points = list(range(seed, 24, 4))
    random.Random(seed).shuffle(points)
    for round_number, point in enumerate(points):
        ordered = round_number % 2 == 1
        stage.write(WEEK if ordered else WEEK.replace("7d", "7d, ordering: false") + waiver)
        stage.publish("before")
        stage.sandbox.switch(PROJECT, latency=0.05)
        start = len(stage.calls())

        def reached(start=start, point=point):
            methods = [call["method"] for call in stage.calls()[start:]]
            return "CreateSnapshot" in methods and len(methods) > methods.index("CreateSnapshot") + point

        process = stage.start("replace", "orders")
        assert until_or_exit(process, reached), process.communicate()[0]
        process.kill()
        process.communicate()
        stage.sandbox.switch(PROJECT, latency=None)
        stage.publish("meanwhile")
        published += 2

        stage("replace", "orders", code=0)
        assert stage.api("GET", READER).get("enableMessageOrdering", False) == ordered
        assert (stage.unacked("orders-reader"), stage.grants(READER), stage.names("snapshots")) == (
            published,
            grants,
            [],
        )
    assert stage.judged("provision", "orders", code=0).json["changes"] == NO_CHANGES
