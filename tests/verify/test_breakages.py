"""Each breakage fails with its rule, and doing what the findings say makes the stream pass again."""

import itertools
import re
import shlex

import pytest

from provisioner.cloud import iam
from provisioner.report import Report, render
from provisioner.verify import Verifier, differences
from tests.verify.breakages import BREAKAGES, BY_GCLOUD, GRANTS, SETTINGS, delete
from tests.verify.conftest import FULL, found


def commands(report, program):
    return commands_in(found(report, "fail"), program)


def commands_in(findings, program):
    quoted = (text for finding in findings for text in re.findall(r"`([^`]+)`", finding.fix))
    return [words[1:] for words in map(shlex.split, dict.fromkeys(quoted)) if words[0] == program]


def gcloud(live, words):
    """Make the API call that the gcloud command would."""
    match words:
        case [*group, "remove-iam-policy-binding", resource, member, role] | [
            *group,
            "remove-iam-policy-binding",
            resource,
            member,
            role,
            "--all",
        ]:
            kind = {"topics": "topic", "subscriptions": "subscription", "projects": "project"}.get(group[-1], "account")
            live.revoke(kind, resource, role.removeprefix("--role="), member.removeprefix("--member="))
        case ["iam", "service-accounts", "enable", email]:
            live.cloud.rest("POST", "iam", f"{iam.account_path(email)}:enable")
        case ["services", "enable", api, "--project", project]:
            live.sandbox.request("POST", f"serviceusage/v1/projects/{project}/services/{api}:enable")
        case ["pubsub", "subscriptions", "delete", path]:
            delete(live, path)
        case _:
            pytest.fail(f"no such command: gcloud {words}")


@pytest.mark.parametrize("name", BREAKAGES)
def test_a_breakage_fails_with_its_rule_and_fix(make, name):
    breakage = BREAKAGES[name]
    live = make(breakage.spec)
    verifier = Verifier()
    breakage.do(live)
    stream = verifier.read(live.cloud, live.migration)
    result = verifier.verify(live.cloud, live.migration, stream=stream, probe=False)
    report = Report(result.findings)
    # Even the broken stream's own receipt does not keep Terraform away. Other people's grants are not its to mend.
    assert bool(differences(stream, result.receipt)) == (name not in BY_GCLOUD or name.endswith("disabled"))
    shown = render(report, "text")
    assert report.exit_code == 1, shown
    assert any(
        breakage.says in finding.message and breakage.fix in finding.fix
        for finding in found(report, "fail", breakage.rule)
    ), shown
    assert all(finding.fix for finding in found(report, "fail")), shown
    assert not found(report, "unknown"), shown
    if name in BY_GCLOUD:
        for words in commands(report, "gcloud"):
            gcloud(live, words)
        assert live.verify().exit_code == 0


# Terraform takes seconds to start, so each run mends many breakages. In a round, each has a subscription of its own.
FIVE = "subscriptions: {reader: {}, second: {}, third: {}, fourth: {}, fifth: {}}"
ONE_EACH = ["subscription missing", "subscription detached", "subscription on another topic", "retention longer"]
ROUNDS = [
    (FULL, [[*SETTINGS, *GRANTS, "dead-letter reader missing"]]),
    (FIVE, [[*ONE_EACH, "role on the wrong resource", "topic retention added"], ["ordering off", "filter added"]]),
    ("", [["topic missing", "account deleted"], ["topic made again", "account made again"]]),
]


def test_every_fix_is_tried():
    assert {name for _, rounds in ROUNDS for names in rounds for name in names} | set(BY_GCLOUD) == set(BREAKAGES)


def merged(wanted):
    """The fewest commands that do what all the findings ask."""
    provisions = [words for words in wanted if words[0] == "provision"]
    options = [word for words in provisions for word in words[2:]]
    others = [words for words in wanted if words[0] != "provision"]
    # A replace applies the whole spec.
    return others or [[*provisions[0][:2], *options]]


# The later rounds start provisioner seven times between them.
@pytest.mark.parametrize(
    ("text", "rounds"),
    [ROUNDS[0], *(pytest.param(*case, marks=pytest.mark.soak) for case in ROUNDS[1:])],
    ids=["settings and grants", "subscriptions", "topic and account"],
)
def test_the_fixes_that_run_provisioner_mend_provisioned_streams(make, run, text, rounds):
    live = make(text, built=False)
    migration = live.migration
    run("provision", migration.path, code=0)
    for names in rounds:
        readers = migration.subscriptions if text == FIVE else migration.subscriptions[:1]
        for name, reader in zip(names, itertools.cycle(readers)):
            live.reader = reader.path
            BREAKAGES[name].do(live)
        report = live.verify()
        assert report.exit_code == 1, names
        for words in commands(report, "gcloud"):
            gcloud(live, words)
        # Some breakages lose changes too. That gap outlives the repair, and its own fix accepts it afterwards.
        gaps = [finding for finding in report.findings if finding.rule == "stream-gap" and finding.status == "fail"]
        report.findings = [finding for finding in report.findings if finding not in gaps]
        for words in merged(commands(report, "provisioner")):
            run(*words, code=1 if gaps else 0)
        if gaps:
            (words,) = merged(commands(live.verify(), "provisioner"))
            run(*words, code=0)
        mended = live.verify()
        assert mended.exit_code == 0, f"{names}\n{render(mended, 'text')}"


def test_nothing_says_to_create_a_missing_subscription_by_hand(make):
    live = make()
    delete(live, live.reader)
    (warning,) = found(live.verify(), "warn", "topic-without-subscription")
    assert [words[0] for words in commands_in([warning], "provisioner")] == ["provision"]
