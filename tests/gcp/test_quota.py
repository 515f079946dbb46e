"""A connection keeps its admin calls within Pub/Sub's quota."""

from types import SimpleNamespace

import pytest

from provisioner.cloud import Cloud, transport
from provisioner.sandbox import session
from provisioner.target import sandbox_target


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, []),
        ({"_quota_project_id": "acme-prod"}, [61]),
        ({"service_account_email": "auditor@acme-ops.iam.gserviceaccount.com"}, [61]),
    ],
)
def test_calls_that_are_charged_to_one_project_wait_their_turn(tmp_path, monkeypatch, attributes, expected):
    pauses = []
    monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append))
    assert transport.ADMIN_CALLS_A_MINUTE < 6000
    monkeypatch.setattr(transport, "ADMIN_CALLS_A_MINUTE", 10)
    with session.join(tmp_path) as sandbox:
        target = sandbox_target(sandbox)
        credentials = target.credentials()
        vars(credentials).update(attributes)
        clouds = [Cloud(target, project, None, credentials) for project in ("acme-prod", "acme-dev")]
        for cloud in clouds * 10:
            cloud.publisher.list_topics(project=f"projects/{cloud.project}")
        assert pauses == expected
        clouds[0].publisher.list_topics(project="projects/acme-prod")
    assert pauses == [*expected, 61]
