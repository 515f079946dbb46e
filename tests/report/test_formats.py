import json
import random
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from provisioner.report import Report, emit, render
from pubsub_policies.findings import Finding, Location

pytestmark = pytest.mark.fast

FINDINGS = [
    Finding("ordering", "pass", "projects/p/subscriptions/fine", "ordering is on"),
    Finding("dead-letter-order", "warn", "projects/p/subscriptions/a", "skips", "Remove it."),
    Finding("expiry", "waived", "projects/p/subscriptions/a", "expires (waived: a trial)"),
    Finding("permission", "unknown", "projects/p/topics/t", "unread", "Ask.", "read from a policy"),
    Finding("ordering", "fail", "projects/p/subscriptions/b", "off", "Set it."),
    Finding(
        "backlog-loss",
        "fail",
        "projects/p/subscriptions/c",
        "lost",
        "Confirm.",
        None,
        "x.c",
        "my plan.json",
        confirm="c",
    ),
]
REPORT = Report(FINDINGS, "sandbox", ["Lead"], ["Closing"], {"changes": {"add": 1}})
HOSTILE = "\x1b[2J\n\x00\u202e\ud800 | <img src=x> [a](https://example.com) @team ``` _b_"


def test_text_leads_with_losses_and_only_counts_passes():
    assert render(REPORT, "text").splitlines() == [
        "Lead",
        "FAIL    backlog-loss  c: lost",
        "        at x.c",
        "        fix: Confirm.",
        "FAIL    ordering  b: off",
        "        fix: Set it.",
        "UNKNOWN permission  t: unread [read from a policy]",
        "        fix: Ask.",
        "WARN    dead-letter-order  a: skips",
        "        fix: Remove it.",
        "WAIVED  expiry  a: expires (waived: a trial)",
        "1 check passed, 2 failed, 1 unknown, 1 warning, 1 waived",
        "",
        "Closing",
    ]


@pytest.mark.parametrize(("count", "code"), [(3, 0), (4, 3), (5, 1)])
def test_emit_returns_the_exit_code_and_colours_only_a_terminal(capsys, count, code):
    assert emit(Report(FINDINGS[:count]), "text") == code
    assert "\x1b" not in capsys.readouterr().out
    assert "\x1b" in render(Report(FINDINGS[:count]), "text", colour=True)


def test_json_lists_passes_and_the_extra_data():
    result = json.loads(render(REPORT, "json"))
    assert (result["ok"], result["target"], result["changes"]) == (False, "sandbox", {"add": 1})
    assert [finding["status"] for finding in result["findings"]] == [finding.status for finding in FINDINGS]
    assert list(result["findings"][0]) == ["rule", "status", "resource", "message", "fix"]


def test_junit_counts_agree_with_its_cases_and_no_two_share_a_name():
    root = ElementTree.fromstring(render(Report(FINDINGS * 2), "junit"))
    for total, tag, number in [("failures", "failure", 4), ("errors", "error", 2), ("skipped", "skipped", 2)]:
        assert int(root.get(total)) == len(root.findall(f".//{tag}")) == number
    assert len({(case.get("classname"), case.get("name")) for case in root.iter("testcase")}) == 12


def test_sarif_describes_each_rule_and_places_each_result():
    (run,) = json.loads(render(REPORT, "sarif"))["runs"]
    assert [result["level"] for result in run["results"]] == ["error", "error", "error", "warning", "note"]
    described = {rule["id"] for rule in run["tool"]["driver"]["rules"] if rule["help"]["text"]}
    assert described == {result["ruleId"] for result in run["results"]}
    assert run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "my%20plan.json"
    assert ["suppressions" in result for result in run["results"]] == [False] * 4 + [True]


def test_markdown_fits_a_comment_and_keeps_the_losses():
    text = render(
        Report([*(replace(FINDINGS[4], address=f"x.b{n}") for n in range(5000)), FINDINGS[5]], lead=["line"] * 50_000),
        "markdown",
    )
    assert len(text) < 65_536
    assert "backlog-loss" in text
    assert "more findings" in text


def test_users_text_stays_text():
    report = Report(
        [
            Finding(
                "ordering",
                "fail",
                HOSTILE,
                HOSTILE,
                HOSTILE,
                location=Location(HOSTILE.replace("\ud800", ""), 1),
                hcl=HOSTILE,
            )
        ],
        closing=[HOSTILE],
    )
    for output_format in ("text", "json", "markdown", "junit", "sarif", "github"):
        assert render(report, output_format).replace("\n", "").isprintable()
    assert ElementTree.fromstring(render(report, "junit")).find(".//img") is None
    markdown = render(report, "markdown")
    (row,) = [line for line in markdown.splitlines() if "**fail**" in line]
    assert row.count("|") == 6
    assert row.count("`@team`") == 4
    assert not any(markup in row.replace("`@team`", "") for markup in ("<img", "[a]", "://", "@", "`", "_b_"))
    assert "\n````text\n" in markdown


def test_no_text_starts_a_workflow_command():
    forged = "100%0A\n::stop-commands::x\r##[error]y"
    finding = Finding("ordering", "fail", forged, forged, forged, location=Location("a,b:c.tf", 3), hcl=forged)
    first, notice, _ = render(Report([finding], closing=[forged]), "github").splitlines()
    assert first.startswith("::error file=a%2Cb%3Ac.tf,line=3,title=ordering::100%250A")
    assert notice.startswith("::notice::")


def test_every_format_has_the_location_and_annotates_the_users_own_file():
    location = Location(".terraform/modules/m/main.tf", 7, Location("main.tf", 2))
    report = Report([replace(FINDINGS[4], location=location)])
    for output_format in ("text", "markdown", "junit", "github"):
        assert ".terraform/modules/m/main.tf:7 (called from main.tf:2)" in render(report, output_format)
    assert "file=main.tf,line=2," in render(report, "github")
    (listed,) = json.loads(render(report, "json"))["findings"]
    assert listed["location"] == {"file": location.file, "line": 7, "called_from": {"file": "main.tf", "line": 2}}
    (result,) = json.loads(render(report, "sarif"))["runs"][0]["results"]
    places = [each["physicalLocation"] for each in result["locations"] + result["relatedLocations"]]
    assert [place["region"]["startLine"] for place in places] == [2, 7]


@pytest.mark.parametrize("output_format", ["text", "markdown", "github"])
@pytest.mark.parametrize("address", ["", 'module.reader["t{}"].google_pubsub_subscription.default'])
def test_a_thousand_tables_stay_on_one_screen(output_format, address):
    findings = [
        Finding(rule, "fail", f"projects/p/subscriptions/t{n}", message, f"Fix t{n}.", address=address.format(n))
        for n in range(1000)
        for rule, message in (("ordering", f"t{n} is unordered"), ("backlog-age", f"it is {n + 5000} s old"))
    ]
    text = render(Report(findings), output_format)
    assert len(text.splitlines()) < 24
    assert "t0, t1, t2 and 997 more (1,000 in all)" in text
    assert "(996 in all)" in text and "for example, it is 5004 s old" in text
    assert "For t0: Fix t0." in text


def test_faults_of_different_members_or_roles_are_never_folded_together():
    findings = [Finding("permission", "fail", f"t{n}", f"it lacks role{n}", role=f"role{n}") for n in range(12)]
    text = render(Report(findings), "text")
    assert all(f"t{n}: it lacks role{n}" in text for n in range(12))


def test_a_comment_names_each_stack_and_folds_the_warnings_away():
    findings = [replace(FINDINGS[number], source=source) for source in ("eu", "us") for number in (1, 4)]
    in_view, _, folded_away = render(Report(findings), "markdown").partition("<details>")
    assert ("#### eu" in in_view, "#### us" in in_view) == (True, True)
    assert ("dead-letter-order" in in_view, "dead-letter-order" in folded_away) == (False, True)


def test_a_rule_that_is_not_in_the_catalogue_fails_any_test():
    with pytest.raises(RuntimeWarning, match="made-up"):
        render(Report([Finding("made-up", "pass", "x", "y")]), "text")


def test_markdown_shows_commands_and_members_as_code_with_nothing_invisible():
    fix = "Run `gcloud x --member=user:a@b.com | head`, or grant user:a@b.com a role. Pass --confirm 'a b'."
    text = render(Report([replace(FINDINGS[4], fix=fix)]), "markdown")
    page = MarkdownIt("commonmark").enable("table").render(text)
    for code in ("gcloud x --member=user:a@b.com | head", "user:a@b.com", "--confirm 'a b'"):
        assert f"<code>{code}</code>" in page
    assert page.isascii()


def test_no_text_becomes_markup_or_mentions_anyone():
    chance = random.Random(0)
    pieces = [*"`` @@|\\*_<>[]()&;:.' ", "a", "--confirm ", "--x", "<b>", "://", "`a`"]
    parser = MarkdownIt("commonmark").enable("table")
    for _ in range(300):
        fix = "".join(chance.choices(pieces, k=12))
        page = parser.render(render(Report([replace(FINDINGS[4], fix=fix)]), "markdown"))
        row = ElementTree.fromstring(page[page.index("<tbody>") : page.index("</table>")])[0]
        assert (len(row), {tag.tag for tag in row[4].iter()} <= {"td", "code"}) == (5, True), fix
        outside_code = "\n".join([row[4].text or "", *(code.tail or "" for code in row[4])])
        assert "@a" not in outside_code, fix


def test_a_terminal_gets_lines_broken_at_words_and_commands_whole():
    command = "`gcloud pubsub subscriptions update projects/p/subscriptions/b --ack-deadline=60`"
    finding = replace(FINDINGS[4], message="the exactly-once setting is off " * 4, fix=f"Do it soon. Run {command}.")
    unwrapped, narrow = (render(Report([finding]), "text", width=width) for width in (None, 50))
    assert narrow.split() == unwrapped.split()
    assert [line.strip() for line in narrow.splitlines() if len(line) > 50] == [f"{command}."]


def test_the_plan_is_coloured_by_what_each_line_does():
    lines = render(Report([], lead=["Plan", "  + topic a", "  -/+ topic b"]), "text", colour=True).splitlines()
    assert lines == ["Plan", "\x1b[32m  + topic a\x1b[0m", "\x1b[31m  -/+ topic b\x1b[0m"]


@pytest.mark.parametrize("output_format", ["text", "markdown", "github"])
def test_a_folded_finding_says_how_to_list_its_places_and_does(output_format):
    findings = [Finding("ordering", "fail", f"projects/p/topics/t{n}", "off", f"Fix t{n}.") for n in range(30)]
    assert "--all-places" in render(Report(findings), output_format)
    listed = render(Report(findings, all_places=True), output_format)
    assert all(f"Fix t{n}." in listed for n in range(30))
    assert "--all-places" not in listed


def test_resources_of_several_projects_are_named_with_their_project():
    findings = [replace(FINDINGS[4], resource=f"projects/{project}/topics/orders") for project in ("eu", "us")]
    text = render(Report(findings), "text")
    assert "ordering  eu/orders:" in text and "ordering  us/orders:" in text
