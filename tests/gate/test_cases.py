"""Plans that a gate is easily wrong about, each with its exit code and exactly what must be found (model-labelled)."""

import re
import shlex

import pytest

from pubsub_policies.paths import short_id
from tests.gate.support import CASES, check, objections

pytestmark = pytest.mark.fast

PLANS = "../../policies/plans"
UNREAD = "warn topic-without-subscription orders"
EXPECTED = {
    "side-losses/schema.json": (1, ["fail dependency-loss orders"]),
    "side-losses/account.json": (1, ["fail dependency-loss orders-reader"]),
    "orphaned-by-confirm --confirm orders": (1, ["warn topic-loss orders", "fail dependency-loss orders-reader"]),
    "orphaned-by-confirm --confirm orders --confirm orders-reader --confirm typo": (
        0,
        ["warn topic-loss orders", "warn dependency-loss orders-reader", "warn unused-option typo"],
    ),
    "two-projects --confirm orders-reader": (1, ["fail backlog-loss orders-reader", UNREAD]),
    "two-projects --confirm projects/repro-staging-p/subscriptions/orders-reader": (
        1,
        ["fail backlog-loss orders-reader", "warn backlog-loss orders-reader", UNREAD],
    ),
    "wrong-agent": (1, ["fail dead-letter-grants orders-reader", "warn dead-letter-order orders-reader"]),
    "project-roles": (1, ["fail project-wide-role repro-f07-p"]),
    f"{PLANS}/bad-filter.json --confirm bf-r": (1, ["warn backlog-loss bf-r", "fail invalid-setting bf-r"]),
    f"{PLANS}/short-dead-letter-topic.json": (1, ["fail invalid-setting ds-r", "warn dead-letter-order ds-r"]),
    "grant-by-name": (0, ["warn fragile-reference orders-reader"]),
    "not-cdc --cdc none": (0, []),
    "not-cdc --cdc cdc-*": (3, ["unknown cdc-scope google_pubsub_subscription.jobs"]),
    "not-cdc --cdc topic:cdc-*": (0, ["warn unused-option topic:cdc-*"]),
    "not-cdc --cdc module.cdc.*": (0, ["warn unused-option module.cdc.*"]),
    "not-cdc --cdc label:cdc=yes": (0, ["warn unused-option label:cdc=yes"]),
    "label-edit --changed-only": (0, []),
    "label-edit --changed-only --cdc typo": (0, ["warn unused-option typo"]),
    "old-fault-blamed --changed-only": (0, ["warn access-removed mail"]),
    "member-leaves": (0, ["warn access-removed orders", "warn authoritative-iam orders", UNREAD]),
    "log-sink --cdc none": (0, ["warn authoritative-iam logs"]),
    "key-without-pubsub": (0, []),
    "two-stacks": (0, []),
    "two-stacks/a.json": (1, ["fail publisher-needs-viewer orders"]),
    "export-grant-twin-deleted --cdc none --changed-only": (1, ["fail grant-loss archive"]),
    "export-grant-renamed --cdc none --changed-only": (1, ["fail grant-loss archive"]),
    "binding-to-member --cdc none --changed-only": (1, ["fail authoritative-iam events", "warn access-removed events"]),
    "consumer-is-a-trigger --cdc none": (0, []),
    "sender-without-grant --cdc none": (0, ["warn sender-grant orders"]),
    "table-columns --cdc none": (1, ["fail invalid-setting orders-reader"]),
    "push-token-creator --cdc none": (0, ["warn token-grant orders-reader"]),
    "alert-filter --cdc none": (1, ["fail invalid-setting google_monitoring_alert_policy.a"]),
    "empty-dead-letter --cdc none": (1, ["fail invalid-setting orders-reader"]),
    "role-spelling --cdc none": (1, ["fail invalid-setting demo-shop"]),
    "topic-from-data-source --cdc none": (1, ["fail wrong-project orders-reader"]),
    "project-wide-publisher-without-viewer": (
        1,
        ["fail publisher-needs-viewer acme-prod", "warn project-wide-role acme-prod"],
    ),
    "project-wide-publisher-without-viewer --cdc none": (0, ["warn project-wide-role acme-prod"]),
    "topic-key-in-a-map --cdc none": (0, [f"warn fragile-reference {name}" for name in ("sender", "triage", "worker")]),
    "fix-repeats-data-block --cdc none": (1, ["fail dead-letter-grants worker"]),
    "fixes-that-do-not-paste --cdc none": (
        1,
        [
            *(f"fail dead-letter-{rule} worker-{name}" for rule in ("grants", "reader") for name in "abc"),
            *(f"warn fragile-reference worker-{name}" for name in "abc"),
            *(f"warn topic-without-subscription failed-{name}" for name in "ab"),
            "warn expiry worker-a",
        ],
    ),
    "neighbours": (0, ["warn authoritative-iam logs", "warn project-wide-role acme-prod"]),
}


@pytest.fixture(autouse=True)
def in_cases(monkeypatch):
    monkeypatch.chdir(CASES)


@pytest.mark.parametrize("command", EXPECTED)
def test_finds_exactly_the_faults(command):
    code, findings = objections(*shlex.split(command))
    found = {f"{each['status']} {each['rule']} {short_id(each['resource'])}" for each in findings if "old" not in each}
    assert (code, found) == (EXPECTED[command][0], set(EXPECTED[command][1]))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("two-projects --confirm orders-reader", "pass --confirm projects/repro-prod-p/subscriptions/orders-reader"),
        ("not-cdc --cdc cdc-*", "Scope by topic"),
        ("wrong-agent", "service-178670234962@"),
        (f"{PLANS}/bad-filter.json", "would delete it and fail to create it again"),
        (f"{PLANS}/account-readdressed.json", 'to   = google_service_account.a["k8-reader"]'),
        ("grant-by-name", "orders-reader (2 in all)"),
        ("two-stacks/a.json", "topic  = google_pubsub_topic.t.id"),
        ("export-grant-twin-deleted", "Without it, the export stops"),
        ("export-grant-renamed", "to   = google_storage_bucket_iam_member.writer"),
        ("binding-to-member", "lifecycle { destroy = false }"),
        ("sender-without-grant", "the bucket's notification roles/pubsub.publisher"),
        ("table-columns", "lacks: subscription_name, message_id, publish_time, attributes"),
        ("push-token-creator", "must go to Pub/Sub's service agent. Projects from before April 2021"),
        ("role-spelling", 'to `"roles/iam.serviceAccountTokenCreator"`'),
        ("topic-from-data-source", "`topic = data.google_pubsub_topic.t.id`"),
        ("fixes-that-do-not-paste", 'Set `ttl = ""` in the `expiration_policy` block'),
        ("fixes-that-do-not-paste", "change `google_pubsub_subscription.c.name`"),
        ("member-leaves", "This resource is live"),
    ],
)
def test_says_what_to_do(command, said):
    assert said in check(*shlex.split(command)).stdout


def test_each_broad_role_fails():
    roles = {each["role"] for each in objections("project-roles")[1]}
    assert roles == {"roles/owner", "roles/editor", "projects/repro-f07-p/roles/streamOps"}


def test_says_once_how_to_set_a_scope_and_only_where_none_was_given():
    assert check("not-cdc", "label-edit").stdout.count("--cdc none") == 1
    assert "--cdc none" not in check("label-edit", "--cdc", "mail").stdout + check("wrong-agent").stdout


def test_old_faults_take_one_line():
    lines = check("label-edit", "--changed-only").stdout.splitlines()
    assert [line for line in lines if "ordering" in line or "WARN" in line] == lines[:1]
    assert lines[0].startswith("4 older findings")


def test_a_block_that_several_fixes_need_is_printed_once_even_if_the_first_is_waived(tmp_path):
    assert check("fix-repeats-data-block").stdout.count('data "google_project"') == 1
    (tmp_path / "waivers.yaml").write_text("- {rule: dead-letter-grants, resource: worker-b, reason: soon}")
    text = check("fixes-that-do-not-paste", "--waivers", tmp_path / "waivers.yaml").stdout
    assert text.count("topic  = google_pubsub_topic.failed_b.id") == 1


@pytest.mark.parametrize(("rule", "places"), [("expiry", 7), ("fragile-reference", 6)])
def test_a_common_warning_has_one_entry_that_lists_its_places(rule, places):
    entries = re.findall(rf"(?m)^WARN +{rule} .*\n((?: +at .*\n)+)", check("every-fix", "--cdc=none").stdout)
    assert [entry.count("\n") for entry in entries] == [places]


def test_the_report_lists_what_refers_to_a_stream_and_was_not_judged():
    unjudged = ["google_billing_budget.monthly", "google_cloud_run_v2_service.worker"]
    assert check("neighbours/plan.json", "--format=json").json["not_judged"] == {"neighbours/plan.json": unjudged}
    assert check("neighbours").stdout.endswith("was not judged:\n  " + "\n  ".join(unjudged) + "\n")


def test_without_the_source_it_names_the_dead_letter_topic_as_what_is_unknown():
    code, findings = objections("-", "--cdc=none", stdin=(CASES / "topic-key-in-a-map" / "plan.json").read_text())
    (unknown,) = [finding["message"] for finding in findings if finding["status"] == "unknown"]
    assert (code, unknown.endswith("its dead-letter topic is not known until the apply")) == (3, True)


def test_all_places_lists_each_instance():
    instance = 'at every-fix/main.tf:19, google_pubsub_subscription.regional["us"]'
    assert instance not in check("every-fix").stdout
    assert instance in check("every-fix", "--all-places").stdout
