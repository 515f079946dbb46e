"""Gaps of a migration that only subscribes to someone else's topic."""

import pytest

from pubsub_policies.units import DAY, HOUR, MINUTE
from tests import streams
from tests.watch.steps import as_terraform, create, delete, findings, follow_the_fix, seek, verdict


@pytest.fixture(params=["another project", "the same project"])
def stage(make, request):
    stage = make(build=False)
    owner = stage.project if request.param == "the same project" else streams.new_project()
    stage.topic = f"projects/{owner}/topics/changes"
    as_terraform(stage, "PUT", stage.topic, {"messageRetentionDuration": f"{DAY}s"})
    stage.migration = streams.write(stage.folder, f"topic: {{existing: {stage.topic}}}", project=stage.project)
    stage.subscription = stage.migration.subscriptions[0]
    # Each of the sandbox's projects has a clock of its own.
    stage.advance = lambda seconds: [stage.sandbox.advance(project, seconds) for project in {owner, stage.project}]
    stage.provision(apply=lambda: create(stage))
    stage.advance(HOUR)
    stage.send((b"change", "key", {}))
    stage.advance(HOUR)
    yield stage
    assert "UpdateTopic" not in [call["method"] for call in stage.sandbox.calls(owner)]


def test_a_deleted_subscription_is_recovered_from_the_owners_retention(stage):
    stage.run("status")
    delete(stage)
    follow_the_fix(stage)
    assert stage.unacked() == 1


def test_a_purge_is_a_gap_and_a_rewind_is_none(stage):
    seek(stage, ago=90 * MINUTE)
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}
    seek(stage)
    stage.advance(HOUR)
    assert verdict(stage) == {"fail"}
    follow_the_fix(stage)


def test_the_owners_destroy_is_a_gap_for_the_subscriber(stage):
    as_terraform(stage, "DELETE", stage.topic, action="destroy")
    assert "its topic was deleted" in findings(stage)[0].message
    stage.cloud.publisher.create_topic(name=stage.topic)
    follow_the_fix(stage)
