"""`audit` of several projects, of folders and of organisations."""

import random

import pytest

from provisioner.report import Report, render
from provisioner.verify.audit import audit
from tests import streams
from tests.verify.breakages import ADMIN, PUBLISHER, VIEWER, other
from tests.verify.conftest import found, rules

DANA = "user:dana@example.com"


class Organisation:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.path = f"organizations/{random.randrange(10**11, 10**12)}"

    def _post(self, path, body):
        return self.sandbox.request("POST", f"cloudresourcemanager/v3/{path}", body)

    def folder(self, parent=None):
        return self._post("folders", {"parent": parent or self.path})["response"]["name"]

    def move(self, project, parent):
        self._post(f"projects/{project}:move", {"destinationParent": parent})

    def grant(self, container, role, member):
        policy = self._post(f"{container}:getIamPolicy", {})
        policy.setdefault("bindings", []).append({"role": role, "members": [member]})
        self._post(f"{container}:setIamPolicy", {"policy": policy})


@pytest.fixture
def organisation(sandbox):
    return Organisation(sandbox)


def audited(cloud, *scopes, cdc=()):
    result = audit(cloud.target, [scope if "/" in scope else f"projects/{scope}" for scope in scopes], cdc)
    return Report(result.findings, closing=result.lines, data={"projects": result.projects})


def failures(report):
    return {(finding.rule, finding.resource) for finding in found(report, "fail")}


def subscribe(live, project, topic, name="analytics"):
    path = f"projects/{project}/subscriptions/{name}"
    live.sandbox.request("PUT", f"pubsub/v1/{path}", {"topic": topic})
    return path


def test_an_organisation_or_a_folder_reaches_every_project_under_it(make, organisation):
    top, deep, outside = make(), make(), make()
    folder = organisation.folder()
    organisation.move(top.project, organisation.path)
    organisation.move(deep.project, organisation.folder(folder))
    organisation.move(unused := streams.new_project(), folder)
    top.sandbox.request("POST", f"serviceusage/v1/projects/{unused}/services/pubsub.googleapis.com:disable")
    for live in (top, deep, outside):
        live.patch(live.reader, ackDeadlineSeconds=10)

    whole = audited(top.cloud, organisation.path, folder, top.project)
    assert failures(whole) == {("ack-deadline", top.reader), ("ack-deadline", deep.reader)}
    assert whole.data["projects"] == sorted([top.project, deep.project])
    assert not found(whole, "unknown")
    assert unused in whole.closing[-1]
    assert all(live.project in render(whole, "text") for live in (top, deep))
    assert failures(audited(top.cloud, folder)) == {("ack-deadline", deep.reader)}
    assert rules(audited(top.cloud, unused), "unknown") == {"missing"}


def test_an_empty_or_unknown_folder_is_no_pass(make, organisation):
    cloud = make(built=False).cloud
    assert [audited(cloud, folder).exit_code for folder in (organisation.folder(), "folders/1")] == [3, 3]


def test_an_inherited_grant_counts_only_under_its_own_folder(make, organisation):
    covered, uncovered = make(), make()
    folder = organisation.folder()
    organisation.move(covered.project, organisation.folder(folder))
    organisation.move(uncovered.project, organisation.folder())
    for live in (covered, uncovered):
        live.grant("topic", live.topic, PUBLISHER, "user:sam@example.com")
    organisation.grant(folder, VIEWER, "user:sam@example.com")
    assert failures(audited(covered.cloud, organisation.path)) == {("publisher-needs-viewer", uncovered.topic)}
    assert not failures(audited(covered.cloud, covered.project))

    organisation.grant(folder, ADMIN, "group:all@example.com")
    (failure,) = found(audited(covered.cloud, covered.project), "fail")
    assert (failure.rule, failure.resource) == ("project-wide-role", folder)
    assert f"gcloud resource-manager folders remove-iam-policy-binding {folder.partition('/')[2]} " in failure.fix


def test_the_least_roles_on_a_folder_are_enough_and_what_is_above_it_only_warns(make, organisation):
    live, folder = make(), organisation.folder()
    organisation.move(live.project, organisation.folder(folder))
    for role in (VIEWER, "roles/iam.securityReviewer", "roles/browser"):
        organisation.grant(folder, role, DANA)
    report = audited(live.operator(), folder)
    assert report.exit_code == 0
    (warning,) = found(report, "warn")
    assert (warning.resource, "not counted" in warning.message) == (organisation.path, True)


def test_a_project_that_cannot_be_read_is_unknown_and_the_rest_are_judged(make):
    readable, hidden = make(), make()
    readable.patch(readable.reader, ackDeadlineSeconds=10)
    report = audited(readable.operator("pubsub.viewer", "iam.securityReviewer"), hidden.project, readable.project)
    assert failures(report) == {("ack-deadline", readable.reader)}
    assert [finding.resource for finding in found(report, "unknown")] == [f"projects/{hidden.project}"]


def test_a_topic_is_followed_into_another_project_from_either_side(make):
    owner, guest = make("labels: {carries: changes}"), make()
    theirs = subscribe(owner, guest.project, owner.topic)
    subscribe(owner, guest.project, other(owner, "topic"), "clicks")
    guest.patch(guest.reader, ackDeadlineSeconds=10)
    for project in (owner.project, guest.project):
        report = audited(owner.cloud, project, cdc=("label:carries=changes",))
        assert ("ordering", theirs) in failures(report)
        assert {resource for _, resource in failures(report)} == {theirs}


def test_a_topic_or_subscription_that_cannot_be_followed_is_never_a_silent_pass(make):
    owner, guest = make("labels: {carries: changes}"), make()
    theirs = subscribe(owner, guest.project, owner.topic)
    roles = ("pubsub.viewer", "iam.securityReviewer")
    report = audited(guest.operator(*roles), guest.project, cdc=("label:carries=changes",))
    assert (report.exit_code, rules(report, "unknown")) == (3, {"cdc-scope"})
    report = audited(owner.operator(*roles, member="user:omar@example.com"), owner.project)
    assert (report.exit_code, [finding.resource for finding in found(report, "warn")]) == (0, [theirs])


@pytest.mark.parametrize(
    "roles",
    [
        ("pubsub.admin", "iam.serviceAccountAdmin", "browser", "monitoring.viewer"),
        ("pubsub.editor", "iam.securityReviewer"),
        ("pubsub.viewer", "iam.securityReviewer"),
        ("pubsub.viewer", "monitoring.viewer"),
    ],
)
def test_the_roles_of_the_manual_are_no_fault(make, roles):
    live = make()
    live.operator(*roles)
    report = audited(live.cloud, live.project)
    assert {finding.status for finding in report.findings} == {"pass"}
    assert DANA in report.closing[-1]


def test_the_command_takes_projects_and_folders_together(make, run, organisation):
    first, second = make(), make()
    organisation.move(second.project, folder := organisation.folder())
    ran = run("audit", first.project, folder, "--target", "sandbox", "--format", "json", code=0)
    assert ran.json["projects"] == sorted([first.project, second.project])
    assert "gcloud organizations list" in run("audit", "organizations/example.com", code=2).stderr
