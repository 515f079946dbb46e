"""The connection: its tokens, quota project, pace and addresses."""

import time
from dataclasses import replace

import pytest
import requests
from google.api_core import exceptions
from google.auth.credentials import Credentials as Base
from google.oauth2.credentials import Credentials

from provisioner import concurrency
from provisioner.cloud import Cloud, errors, iam, transport
from provisioner.target import sandbox_target
from tests import streams


@pytest.fixture
def stream(sandbox, tmp_path):
    migration = streams.write(tmp_path)
    return migration, streams.build(sandbox_target(sandbox), migration)


def both_ways(migration, cloud):
    return [
        lambda: cloud.call(cloud.publisher.get_topic, topic=migration.topics[0].path),
        lambda: cloud.rest("GET", "pubsub", f"v1/{migration.topics[0].path}"),
    ]


def test_concurrent_calls_share_one_refresh(sandbox, stream):
    class Slow(Base):
        refreshes = 0

        def refresh(self, request):
            self.refreshes += 1
            time.sleep(0.05)
            self.token = sandbox.token

    migration, operator = stream
    cloud = Cloud(operator.target, operator.project, None, Slow())
    concurrency.each(lambda call: call(), both_ways(migration, cloud) * 8)
    assert cloud.credentials.refreshes == 1


def test_the_quota_project_is_sent_for_the_operator_and_not_for_the_account(sandbox, stream):
    migration, operator = stream
    dana = "user:dana@example.com"
    for role in ("roles/pubsub.viewer", "roles/iam.serviceAccountTokenCreator"):
        streams.grant(operator, "project", operator.project, role, dana)
    credentials = Credentials(sandbox.token_for(dana), quota_project_id=operator.project)
    cloud = Cloud(operator.target, operator.project, None, credentials)
    for call in both_ways(migration, cloud):
        with pytest.raises(errors.Blocked, match="serviceUsageConsumer"):
            call()
    streams.grant(operator, "project", operator.project, "roles/serviceusage.serviceUsageConsumer", dana)
    for call in both_ways(migration, cloud.as_account(migration.account.email)):
        assert call()


def test_an_emulator_variable_diverts_nothing(stream, monkeypatch):
    monkeypatch.setenv("PUBSUB_EMULATOR_HOST", "127.0.0.1:9")
    migration, operator = stream
    assert all(call() for call in both_ways(migration, Cloud(operator.target, operator.project, None)))


def test_adding_grants_keeps_other_peoples_and_survives_a_race(sandbox, stream):
    migration, cloud = stream
    path = migration.topics[0].path
    before = iam.grants_in(iam.get_policy(cloud, "topic", path))
    sandbox.switch(cloud.project, fail=[{"method": "SetIamPolicy", "status": "ABORTED", "count": 1}])
    new = ("roles/pubsub.viewer", "user:sam@example.com")
    iam.add_grants(cloud, path, [new])
    assert iam.grants_in(iam.get_policy(cloud, "topic", path)) == {*before, new}


@pytest.mark.parametrize(
    ("kind", "resource", "sent"),
    [
        (
            "account",
            "loader@acme-prod.iam.gserviceaccount.com",
            "POST https://iam.googleapis.com/v1/projects/acme-prod/serviceAccounts/"
            "loader@acme-prod.iam.gserviceaccount.com:getIamPolicy?options.requestedPolicyVersion=3",
        ),
        (
            "account",
            "1-compute@developer.gserviceaccount.com",
            "POST https://iam.googleapis.com/v1/projects/-/serviceAccounts/1-compute@developer",
        ),
        ("table", "p.d.t", "POST https://bigquery.googleapis.com/bigquery/v2/projects/p/datasets/d/tables/t:getIam"),
        ("bucket", "b", "GET https://storage.googleapis.com/storage/v1/b/b/iam?optionsRequestedPolicyVersion=3"),
        ("key", "projects/p/k", "GET https://cloudkms.googleapis.com/v1/projects/p/k:getIamPolicy?options."),
        ("project", "acme-prod", "POST https://cloudresourcemanager.googleapis.com/v3/projects/acme-prod:getIamPolicy"),
    ],
)
def test_policies_are_asked_for_at_googles_addresses(sandbox, monkeypatch, kind, resource, sent):
    requested = []

    def note_and_send_nothing(self, request, **_):
        requested.append(f"{request.method} {request.url}")
        raise exceptions.NotFound("not sent")

    monkeypatch.setattr(requests.Session, "send", note_and_send_nothing)
    target = replace(sandbox_target(sandbox), rest_url=lambda service: f"https://{service}.googleapis.com")
    with pytest.raises(exceptions.NotFound):
        iam.get_policy(Cloud(target, "acme-prod", None), kind, resource)
    assert requested[0].startswith(sent)


def test_the_pace_allows_a_burst_and_then_the_rate(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(transport, "time", clock := Clock())
    pace = transport.Pace(calls_a_minute=100)
    times = []
    for _ in range(250):
        pace.wait()
        times.append(clock.now)
    assert times == [0] * 100 + [61] * 100 + [122] * 50
