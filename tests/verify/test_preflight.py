"""What stops a run before anything is created."""

import re
from dataclasses import replace

import pytest
from google.oauth2.credentials import Credentials

from provisioner.cloud import Cloud
from provisioner.report import Report
from provisioner.sandbox.environment import OPERATOR_VARIABLE
from provisioner.verify import Verifier
from pubsub_policies.roles import TOKEN_CREATOR
from tests import streams
from tests.verify.breakages import bucket, custom_role, table
from tests.verify.conftest import FULL, found

DANA = "user:dana@example.com"
LISTED = f"impersonators: [{DANA}]\n"
TO_PROVISION = ("pubsub.admin", "iam.serviceAccountAdmin", "browser", "monitoring.viewer", "logging.viewer")
TO_PLAN = ("pubsub.viewer", "iam.securityReviewer")
FEDERATED = "principal://iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/subject/main"


def check(live, cloud=None, applying=True):
    return Report(Verifier().preflight(cloud or live.cloud, live.migration, applying))


def test_the_default_operator_passes_and_nothing_is_written(make):
    live = make(FULL, built=False)
    assert {finding.status for finding in check(live).findings} == {"pass"}
    assert all(call["method"].startswith(("Get", "BatchGet", "Test")) for call in live.sandbox.calls(live.project))


@pytest.mark.parametrize(("roles", "applying"), [(TO_PROVISION, True), (TO_PLAN, False)])
def test_the_documented_roles_are_enough_and_each_is_needed(make, roles, applying):
    live = make(LISTED, built=False)
    assert check(live, live.operator(*roles), applying).exit_code == 0
    for role in roles:
        live = make(LISTED, built=False)
        report = check(live, live.operator(*set(roles) - {role}), applying)
        assert report.exit_code == 1, role


def test_the_documented_roles_plan_provision_and_verify_for_real(make, cli):
    live = make(LISTED, built=False)
    live.operator(*TO_PROVISION)
    live.operator(*TO_PLAN, member="user:reviewer@example.com")
    for member, command in ((DANA, "provision"), ("user:reviewer@example.com", "plan")):
        environment = {"PROVISIONER_SANDBOX": str(live.sandbox.folder), OPERATOR_VARIABLE: member}
        cli(command, "orders", code=0, env=environment)
    assert {call["member"] for call in live.sandbox.calls(live.project) if call["method"] == "CreateTopic"} == {DANA}


def test_following_the_fixes_gives_all_that_a_full_spec_needs(make):
    live = make(FULL, built=False)
    places = {f"projects/{live.project}": ("project", live.project), table(live): ("table", table(live))}
    places |= {bucket(live): ("bucket", bucket(live)), (key := live.migration.spec.topic.kms_key): ("key", key)}
    failures = found(check(live, live.operator("browser")), "fail")
    assert {finding.resource for finding in failures} == set(places)
    for finding in failures:
        live.grant(*places[finding.resource], re.search(r"roles/[\w.]+", finding.fix)[0], DANA)
    assert check(live, live.operator()).exit_code == 0


def test_an_editor_is_told_of_the_policies(make):
    live = make(LISTED, built=False)
    failures = found(check(live, live.operator("editor")), "fail")
    assert len(failures) == 2
    assert all("setIamPolicy" in finding.message and f"--member={DANA}" in finding.fix for finding in failures)


def test_a_stranger_cannot_tell_whether_the_project_exists(make):
    live = make(built=False)
    (failure,) = check(live, live.operator()).findings
    assert (failure.status, "does not exist, or" in failure.message) == ("fail", True)


@pytest.mark.parametrize(
    ("line", "member", "fix"),
    [
        ("", DANA, f'`impersonators: ["{DANA}"]`'),
        ("impersonators: [user:sam@example.com]", DANA, f'`impersonators: ["user:sam@example.com", "{DANA}"]`'),
        ("", FEDERATED, "user:YOUR_EMAIL"),
        ("impersonators: []", DANA, None),
        ("impersonators: [user:Dana@Example.com]", DANA, None),
        ("impersonators: [group:platform@example.com]", DANA, None),
        ("impersonators: [domain:example.com]", DANA, None),
        (f"impersonators: ['{FEDERATED}']", FEDERATED, None),
    ],
)
def test_an_owner_is_stopped_only_where_it_surely_could_not_act_as_the_account(make, line, member, fix):
    live = make(line, built=False)
    failures = found(check(live, live.operator("owner", member=member)), "fail")
    assert [fix in finding.fix for finding in failures] == ([True] if fix else [])


def test_a_grant_made_elsewhere_on_the_account_counts(make):
    live = make()
    live.grant("account", live.email, TOKEN_CREATOR, DANA)
    assert check(live, live.operator("owner")).exit_code == 0


def test_a_rehearsal_of_a_gcp_spec_without_impersonators_warns(make):
    live = make(built=False)
    assert not found(check(live), "warn")
    live.migration = replace(live.migration, spec=live.migration.spec.model_copy(update={"target": "gcp"}))
    (warning,) = found(check(live), "warn")
    assert "impersonators" in warning.fix


@pytest.mark.parametrize(
    ("api", "text", "roles", "applying", "code"),
    [
        ("pubsub", "", ["owner"], True, 1),
        ("iamcredentials", "", ["owner"], True, 1),
        ("iamcredentials", "", ["owner"], False, 0),
        ("monitoring", "", ["owner"], True, 1),
        ("pubsub", "enable_apis: true", ["owner"], True, 0),
        ("iam", "enable_apis: true", ["owner"], True, 0),
        ("pubsub", "enable_apis: true", TO_PROVISION, True, 1),
        ("pubsub", "enable_apis: true", TO_PLAN, False, 0),
        ("serviceusage", "", ["owner"], True, 0),
        ("cloudresourcemanager", "", ["owner"], True, 1),
        ("cloudresourcemanager", "enable_apis: true", ["owner"], True, 1),
    ],
)
def test_a_disabled_api(make, api, text, roles, applying, code):
    live = make(LISTED + text, built=False)
    operator = live.operator(*roles)
    live.api(api, "disable")
    report = check(live, operator, applying)
    assert report.exit_code == code
    assert all(f"gcloud services enable {api}.googleapis.com" in finding.fix for finding in found(report, "fail"))


def test_enabling_an_api_also_needs_to_watch_the_operation(make):
    live = make(LISTED + "enable_apis: true", built=False)
    live.grant("project", live.project, custom_role(live, "serviceusage.services.enable"), DANA)
    operator = live.operator(*TO_PROVISION)
    live.api("pubsub", "disable")
    (failure,) = found(check(live, operator), "fail")
    assert failure.message.endswith("you lack serviceusage.operations.get")


def test_an_api_must_be_on_in_the_quota_project_too(make):
    live, quota = make(LISTED + "enable_apis: true", built=False), make(built=False)
    live.operator("owner"), quota.operator("serviceusage.serviceUsageConsumer")
    credentials = Credentials(live.sandbox.token_for(DANA), quota_project_id=quota.project)
    operator = Cloud(live.cloud.target, live.project, None, credentials)
    assert {finding.status for finding in check(live, operator).findings} == {"pass"}
    quota.api("iamcredentials", "disable")
    (failure,) = found(check(live, operator), "fail")
    assert f"gcloud services enable iamcredentials.googleapis.com --project {quota.project}" in failure.fix


def test_a_state_bucket_is_checked_unless_rehearsing(make):
    live = make(f"{LISTED}state: {{bucket: PROJECT-state}}", built=False)
    operator = live.operator(*TO_PROVISION)
    assert check(live, operator).exit_code == 0
    operator.target = replace(operator.target, rehearsal=False)
    (failure,) = found(check(live, operator), "fail")
    assert (failure.resource, "objectUser" in failure.fix) == (f"{live.project}-state", True)


def test_the_caller_is_named_as_a_member(make):
    live = make(built=False)
    robot = f"deployer@{live.project}.iam.gserviceaccount.com"
    streams.create_account(live.cloud, robot)
    members = (DANA, f"serviceAccount:{robot}", FEDERATED)
    assert [live.operator(member=member).member() for member in members] == [*members[:2], None]


def test_nobody_is_told_to_enable_an_api_that_the_apply_turns_on(make):
    live = make("enable_apis: true\nsubscriptions: {warehouse: {bigquery: {table: PROJECT.cdc.orders}}}", built=False)
    live.api("bigquery", "disable")
    assert {finding.status for finding in check(live).findings} == {"pass"}
