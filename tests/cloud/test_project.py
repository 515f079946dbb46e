import pytest
from google.api_core import exceptions

from provisioner.cloud import errors
from provisioner.cloud.project import Project, Projects, read_ahead
from tests import streams


def test_a_run_shares_its_answers_and_a_new_reader_sees_changes(make):
    cloud = make().cloud
    projects = Projects()
    before = set(projects.of(cloud).topics())
    added = f"projects/{cloud.project}/topics/added"
    cloud.publisher.create_topic(name=added)
    assert set(projects.of(cloud).topics()) == before
    assert set(Project(cloud).topics()) == before | {added}


def test_what_does_not_exist_is_none(make):
    project = Project(make().cloud)
    assert project.topic(f"{project.path}/topics/nobody") is None
    assert project.subscription(f"{project.path}/subscriptions/nobody") is None
    assert project.policy("topic", f"{project.path}/topics/nobody") is None
    assert project.account(f"nobody-here@{project.id}.iam.gserviceaccount.com") is None


def test_a_failed_read_raises_where_it_is_used(make):
    cloud = make().cloud
    stranger = f"stranger@{cloud.project}.iam.gserviceaccount.com"
    streams.create_account(cloud, stranger)
    project = Project(cloud.as_account(stranger))
    read_ahead(project.topics, project.now)
    with pytest.raises(exceptions.Forbidden) as caught:
        project.topics()
    finding = errors.unknown(caught.value, "missing", project.path, "list the topics", "roles/pubsub.viewer")
    assert (finding.status, finding.fix) == ("unknown", "Run it as someone with roles/pubsub.viewer on the project.")


def test_an_alert_or_dashboard_with_an_extra_label_is_still_ours(make):
    live = make("alerts: {}")
    policy = Project(live.cloud).alert_policies()[0]
    ours = policy["userLabels"]
    body = {"userLabels": {**ours, "team": "sre"}}
    live.cloud.rest("PATCH", "monitoring", f"v3/{policy['name']}", body, {"updateMask": "userLabels"})
    (dashboard,) = Project(live.cloud).dashboards()
    body = {**dashboard, "labels": {**dashboard["labels"], "team": "sre"}}
    live.cloud.rest("PATCH", "monitoring", f"v1/{dashboard['name']}", body)

    project = Project(live.cloud)
    assert [found["name"] for found in project.alerts_labelled(ours)] == [policy["name"]]
    assert len(project.dashboards_labelled({"migration": "orders"})) == 1
    assert project.alerts_labelled({**ours, "migration": "another"}) == []
    assert live.verify().exit_code == 0
