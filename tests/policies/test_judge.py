"""Options, waivers and live estates."""

from dataclasses import replace
from datetime import date

import pytest

from pubsub_policies import judge as judging
from pubsub_policies.findings import Finding
from pubsub_policies.judge import RuleOptions, judge
from pubsub_policies.losses import accept_losses
from pubsub_policies.model import UNKNOWN, Estate, Grant, Subscription, Topic
from pubsub_policies.scope import check_patterns
from pubsub_policies.waivers import Waiver, apply_waivers
from tests.policies.support import judged, outcome, plan

pytestmark = pytest.mark.fast

SEARCH = 'module.readers.google_pubsub_subscription.reader["search"]'


@pytest.mark.parametrize("glob", ["sea*", "orders", "topic:ord*", "*/subscriptions/search", SEARCH, "module.readers.*"])
def test_cdc_finds_a_subscription_by_any_name_or_its_topic(glob):
    assert outcome(judged("null-flag-in-module", cdc=(glob,))) == {"fail ordering search"}


def test_cdc_spares_the_rest_and_warns_of_a_typo():
    assert outcome(judged("null-flag-in-module", cdc=("billing", "serch"))) == {"warn unused-option serch"}


@pytest.mark.parametrize(
    ("typed", "meant"), [("Search", "search"), ("'sea*'", "sea*"), ("*demo_project*", "*demo-project*")]
)
def test_a_pattern_that_nearly_matches_is_no_pass(typed, meant):
    (finding,) = (each for each in judged("null-flag-in-module", cdc=(typed,)) if each.status != "pass")
    assert (finding.status, finding.fix) == ("unknown", f"Did you mean {meant}?")


@pytest.mark.parametrize("pattern", ["carries=changes", "orders,users"])
def test_a_pattern_that_can_match_no_name_is_refused(pattern):
    check_patterns(['module.m["a=b,c"].*'])
    with pytest.raises(ValueError, match="can match no name"):
        check_patterns([pattern])


def test_cdc_never_hides_a_loss():
    assert "fail backlog-loss orders-reader" in outcome(judged("destroy", cdc=("other",)))


def test_changed_only_keeps_what_the_plan_causes():
    findings = judged("viewer-removed", changed_only=True)
    assert outcome(findings, ["fail"]) == {"fail subscriber-needs-viewer reader"}
    assert outcome(each for each in findings if each.old) >= {"warn ordering legacy"}


@pytest.mark.parametrize(
    ("rule", "setting", "bad", "worse"),
    [
        ("ack-deadline", "ack_deadline", 30, 10),
        ("retention", "retention", 7200, 600),
        ("expiry", "expiry", 2_678_400, 86_400),
    ],
)
def test_an_old_fault_that_gets_worse_is_new(rule, setting, bad, worse):
    def status(before, after):
        then, now = (Estate(subscriptions=(replace(SAFE, **{setting: value}),)) for value in (before, after))
        return next("old" if each.old else each.status for each in judge(now, before=then) if each.rule == rule)

    changes = (bad, bad), (worse, bad), (bad, worse), (bad, UNKNOWN)
    assert [status(*change) for change in changes] == ["old", "old", "fail", "unknown"]


@pytest.mark.parametrize(("more", "condition"), [({"pubsub.topics.delete"}, "in office hours"), (set(), "")])
def test_a_broad_grant_that_gets_broader_is_new(more, condition):
    def estate(more, condition):
        role = "projects/p/roles/ops"
        roles = {role: {"pubsub.topics.update", *more}}
        return Estate(subscriptions=(SAFE,), grants=(grant(PROJECT, role, condition=condition),), roles=roles)

    narrow, broad = estate(set(), "in office hours"), estate(more, condition)
    assert outcome(judge(broad, before=narrow)) == {"fail project-wide-role p"}
    assert outcome(judge(narrow, before=broad)) == {"warn project-wide-role p"}


@pytest.mark.parametrize(
    ("cdc", "ordering"),
    [("label:carries=changes", "fail"), ("label:team=data", "fail"), ("label:team=web", ""), ("none", "")],
)
def test_outside_the_scope_only_expiry_warns(cdc, ordering):
    document = plan("provider-defaults")
    topic, subscription = sorted(document["resource_changes"], key=lambda entry: entry["type"], reverse=True)
    topic["change"]["after"]["labels"] = {"carries": "changes"}
    subscription["change"]["after"]["effective_labels"] = {"team": "data"}
    statuses = {each.rule: each.status for each in judged(document, cdc=(cdc,))}
    assert (statuses.get("ordering", ""), statuses["expiry"]) == (ordering, ordering or "warn")


def test_a_label_that_is_not_known_yet_leaves_the_scope_unknown():
    document = plan("provider-defaults")
    document["resource_changes"][0]["change"]["after_unknown"]["labels"] = {"team": True}
    assert outcome(judged(document, cdc=("label:team=data",)), ["fail", "unknown"]) == {
        "unknown cdc-scope orders-reader"
    }


def test_a_topic_and_a_subscription_of_one_name_are_confirmed_apart():
    paths = ["projects/p/topics/orders", "projects/p/subscriptions/orders"]
    losses = [Finding("topic-loss", "fail", path, "lost", confirm=path) for path in paths]
    assert [(each.confirm, each.confirmed) for each in accept_losses(losses, {"orders", paths[1]})] == [
        (paths[0], False),
        (paths[1], True),
    ]


def test_a_confirmed_loss_stays_visible_and_covers_only_its_name():
    found = outcome(judged("destroy", confirmed=frozenset({"orders-reader"})))
    assert {"warn backlog-loss orders-reader", "fail topic-loss orders"} <= found
    assert not outcome(judged("destroy", confirmed=frozenset({"orders*"})), ["fail"])


@pytest.mark.parametrize(
    "resource", ["search", "projects/demo-project-7/subscriptions/search", SEARCH, "sea*", "module.readers.*"]
)
def test_a_waiver_finds_its_resource_by_any_name(resource):
    findings = judged("null-flag-in-module", waivers=(Waiver("ordering", resource, "it only counts"),))
    assert outcome(findings) == {"waived ordering search"}
    assert any("it only counts" in finding.message for finding in findings)


def test_no_waiver_covers_a_loss():
    assert "fail topic-loss orders" in outcome(judged("destroy", waivers=(Waiver("topic-loss", "orders", "no"),)))


def test_an_idle_waiver_is_reported_unless_its_rule_did_not_run():
    waivers = (Waiver("ordering", "orders-reader", "old"), Waiver("drift", "orders", "live only"))
    assert outcome(judged("safe-create", waivers=waivers)) == {"warn unused-waiver orders-reader"}


@pytest.mark.parametrize(("day", "status"), [(30, "waived"), (31, "fail")])
def test_a_waiver_ends_after_its_last_day(day, status):
    waivers = [Waiver("drift", "t", "soon", date(2030, 1, 30))]
    once = apply_waivers([Finding("drift", "fail", "projects/p/topics/t", "x")], waivers, today=date(2030, 1, day))
    assert [(finding.status, "2030-01-30" in finding.message) for finding in once] == [(status, True)]
    assert apply_waivers(once, waivers, today=date(2030, 1, day)) == once


@pytest.mark.parametrize("part", ["check", "subjects"])
def test_a_rule_that_raises_fails(monkeypatch, part):
    monkeypatch.setattr(judging, "RULES", [replace(judging.RULES[0], **{part: lambda *_: 1 / 0})])
    assert [(each.rule, each.status) for each in judged("exactly-once-switched-on", changed_only=True)] == [
        ("ordering", "fail")
    ]


PROJECT, TOPIC, DEAD, READER = "projects/p", "projects/p/topics/t", "projects/p/topics/d", "projects/p/subscriptions/s"
APP = "serviceAccount:app@p.iam.gserviceaccount.com"
SAFE = Subscription(path=READER, topic=TOPIC, ordering=True, exactly_once=True, ack_deadline=60, expiry=None)


def grant(path, role, member=APP, **more):
    level = {PROJECT: "project", READER: "subscription"}.get(path, "topic")
    return Grant(level=level, path=path, role=role if "/" in role else f"roles/pubsub.{role}", member=member, **more)


def live(*grants, unread=(), members=None, **fields):
    fields = {"topics": (Topic(path=TOPIC),), "subscriptions": (SAFE,)} | fields
    estate = Estate(
        live=True, grants=grants, policies_read=frozenset({PROJECT, TOPIC, DEAD, READER} - {*unread}), **fields
    )
    return outcome(judge(estate, RuleOptions(members=members)))


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (grant(TOPIC, "viewer", APP.replace("app", "App")), set()),
        (grant(PROJECT, "roles/viewer"), set()),
        (grant(READER, "viewer"), {"fail publisher-needs-viewer t"}),
        (grant(TOPIC, "viewer", "user:else@example.com"), {"fail publisher-needs-viewer t"}),
        (grant(TOPIC, "projects/p/roles/custom"), {"unknown publisher-needs-viewer t"}),
        (grant(PROJECT, "roles/viewer", condition="request.time < x"), {"unknown publisher-needs-viewer t"}),
    ],
)
def test_which_grants_let_a_publisher_read(other, expected):
    assert live(grant(TOPIC, "publisher"), other) == expected


def test_an_unread_policy_is_unknown():
    assert live(grant(TOPIC, "publisher"), unread=[PROJECT]) == {"unknown publisher-needs-viewer t"}
    assert live(unread=[READER]) == {"unknown public-access s"}


def test_a_users_account_cannot_pass_for_a_service_agent():
    assert live(grant(TOPIC, "publisher", APP.replace("app", "service-1"))) == {"fail publisher-needs-viewer t"}


def test_narrowing_spares_other_members_but_not_the_public():
    grants = grant(TOPIC, "admin"), grant(READER, "subscriber", "allUsers")
    assert live(*grants) == {"fail excess-role t", "fail public-access s"}
    assert live(*grants, members=frozenset({"user:me@example.com"})) == {"fail public-access s"}


@pytest.mark.parametrize(
    ("number", "attached", "expected"),
    [
        ("1", ("projects/q/subscriptions/x",), set()),
        ("2", ("projects/q/subscriptions/x",), {"fail dead-letter-grants s"}),
        ("1", (), {"fail dead-letter-reader s", "warn topic-without-subscription d"}),
        ("1", UNKNOWN, {"unknown dead-letter-reader s", "warn topic-without-subscription d"}),
    ],
)
def test_dead_letters_need_this_projects_agent_and_a_reader_anywhere(number, attached, expected):
    agent = f"serviceAccount:service-{number}@gcp-sa-pubsub.iam.gserviceaccount.com"
    found = live(
        grant(DEAD, "publisher", agent),
        grant(READER, "subscriber", agent),
        topics=(Topic(path=TOPIC), Topic(path=DEAD, attached=attached)),
        subscriptions=(replace(SAFE, dead_letter_topic=DEAD),),
        project_numbers={"p": "1"},
    )
    assert found == {"warn dead-letter-order s", *expected}


def test_what_was_deleted_under_a_live_stream():
    assert live(topics=(Topic(path=TOPIC, schema="_deleted-schema_"),)) == {"fail deleted-dependency t"}
    gone = grant(TOPIC, "viewer", f"deleted:{APP}?uid=1")
    assert live(gone) == {"fail deleted-dependency t"}
    assert live(gone, grant(TOPIC, "viewer")) == {"warn deleted-dependency t"}


@pytest.mark.parametrize(
    ("member", "role", "expected"),
    [
        (APP, "roles/editor", {"fail project-wide-role p"}),
        (APP, "projects/p/roles/ops", {"fail project-wide-role p"}),
        (APP, "projects/p/roles/logs", set()),
        ("user:owner@example.com", "roles/owner", set()),
        ("serviceAccount:1@cloudservices.gserviceaccount.com", "roles/editor", set()),
    ],
)
def test_broad_roles_in_a_live_project(member, role, expected):
    roles = {"projects/p/roles/ops": {"pubsub.topics.delete"}, "projects/p/roles/logs": {"logging.logs.list"}}
    assert live(grant(PROJECT, role, member), roles=roles) == expected
