"""The GitHub Action and the CI examples. Their shell steps run here, with a stand-in for `gh`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from provisioner.cli import provisioner
from provisioner.gate import pull_request
from tests import packages
from tests.policies.support import PLANS
from tests.support import PROVISIONER, ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = {path.name: yaml.safe_load(path.read_text()) for path in (ROOT / "ci").glob("*.github.yml")}
# Answers `gh api PATH` from the file of that name, and keeps what is posted.
GH = """#!/bin/sh
case "$*" in
  *--method*) echo "$2 $4" > "$GITHUB/posted.to"; cat > "$GITHUB/posted" ;;
  "api graphql"*id=edited) echo '{"data": {"node": {"lastEditedAt": "2030-01-01T00:00:00Z"}}}' ;;
  "api graphql"*) echo '{"data": {"node": {"lastEditedAt": null}}}' ;;
  api*) cat "$GITHUB/$(echo "$2" | tr / _)" ;;
  "run list"*) echo 99 ;;
esac
"""


def review(body, login="reviewer", state="APPROVED", commit="head", node="as-written"):
    user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
    return {"body": body, "user": user, "state": state, "commit_id": commit, "node_id": node}


class GitHub:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.program("gh", GH)
        self.answer("pulls/7", {"user": {"login": "author", "type": "User"}})
        self.answer("pulls/7/reviews")
        self.answer("issues/7/comments")
        for login, permission in {"author": "admin", "reviewer": "write", "visitor": "read"}.items():
            self.answer(f"collaborators/{login}/permission", {"permission": permission})

    def program(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def answer(self, path, *items):
        (self.folder / f"repos/o/r/{path}".replace("/", "_")).write_text("".join(f"{json.dumps(i)}\n" for i in items))

    @property
    def comment(self):
        return (self.folder / "posted.to").read_text().strip(), json.loads((self.folder / "posted").read_text())["body"]


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = GitHub(tmp_path / "github")
    path = os.pathsep.join([str(server.folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    files = {"GITHUB": server.folder, "RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": "summary", "GITHUB_OUTPUT": "out"}
    for name, value in (files | {"PATH": path, "GITHUB_REPOSITORY": "o/r", "NUMBER": 7, "COMMIT": "head"}).items():
        monkeypatch.setenv(name, str(value))
    return server


def run(step, **variables):
    blank = {name: "" for name in step.get("env", ()) if name not in ("NUMBER", "COMMIT")}
    env = os.environ | blank | variables
    return subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=env, capture_output=True, text=True)


def test_the_workflows_pass_actionlint_with_the_actions_real_inputs(tmp_path):
    folder = tmp_path / ".github" / "workflows"
    folder.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    for name in WORKFLOWS:
        (folder / name).write_text((ROOT / "ci" / name).read_text().replace("OWNER/pubsub-provisioner@REF", "./"))
    done = subprocess.run([packages.actionlint()], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_no_script_holds_an_expression_or_imports_from_the_checkout():
    jobs = [ACTION["runs"], *(job for workflow in WORKFLOWS.values() for job in workflow["jobs"].values())]
    scripts = "\n".join(step.get("run", "") for job in jobs for step in job["steps"])
    assert "${{" not in scripts
    assert scripts.count(" -m ") == scripts.count(" -I -m ") > 0


def test_a_review_runs_the_right_workflows_again():
    script = WORKFLOWS["confirm.github.yml"]["jobs"]["again"]["steps"][0]["run"]
    assert all(f'"{WORKFLOWS[name]["name"]}"' in script for name in ("gate.github.yml", "provision.github.yml"))


def test_the_action_installs_what_the_gate_imports():
    installed = ACTION["runs"]["steps"][1]["env"]["PACKAGES"].split()
    files = [*(ROOT / "provisioner" / "gate").glob("*.py"), *(ROOT / "provisioner" / "report").glob("*.py")]
    files += [ROOT / "provisioner" / "formats" / name for name in ("files.py", "schemas.py", "yamlfile.py")]
    imported = {name for file in files for name in re.findall(r"(?m)^ *(?:from|import) (\w+)", file.read_text())}
    outside = imported - sys.stdlib_module_names - {"provisioner", "pubsub_policies"}
    assert {{"yaml": "pyyaml", "google": "grpcio-tools"}.get(name, name.replace("_", "-")) for name in outside} <= {
        *installed
    }


@pytest.mark.parametrize(
    ("given", "accepted"),
    [
        (
            review('Fine.\r\n/confirm orders, `a["x"]` \'b["y z"]\'\r\n/confirm c'),
            ["orders", 'a["x"]', 'b["y z"]', "c"],
        ),
        (review("/confirm orders", state="COMMENTED"), ["orders"]),
        (review("/confirm orders", login="author"), []),
        (review("/confirm orders", login="visitor"), []),
        (review("/confirm orders", commit="earlier"), []),
        (review("/confirm orders", state="DISMISSED"), []),
        (review("> /confirm a\nnot /confirm b\n```\n/confirm c\n```\n<!--\n/confirm d\n-->"), []),
        (review(None), []),
        (review("/confirm orders", node="edited"), []),
        (review("/confirm orders", login="github-actions[bot]"), []),
    ],
)
def test_only_a_reviewer_who_can_write_accepts_a_loss_and_for_one_commit(github, given, accepted):
    github.answer("pulls/7/reviews", given)
    result = CliRunner().invoke(pull_request.main, ["confirmations", "o/r", "7", "head"])
    assert (result.exit_code, result.stdout.splitlines()) == (0, accepted)


@pytest.mark.parametrize(("login", "accepted"), [("reviewer", ["b"]), ("visitor", ["a", "b"])])
def test_a_reviewer_who_asks_for_changes_takes_back_what_they_accepted(github, login, accepted):
    reviews = review("/confirm a"), review("Wait.", login, "CHANGES_REQUESTED"), review("/confirm b")
    github.answer("pulls/7/reviews", *reviews)
    assert CliRunner().invoke(pull_request.main, ["confirmations", "o/r", "7", "head"]).stdout.split() == accepted


def test_the_actions_gate_step_annotates_comments_and_takes_a_review(github, tmp_path):
    (tmp_path / "provisioner").symlink_to(Path(PROVISIONER).parent.parent)
    (tmp_path / "my stack").mkdir()
    shutil.copy(PLANS / "destroy.json", tmp_path / "my stack" / "plan.json")
    (tmp_path / "my stack" / "main.tf").write_text('resource "google_pubsub_topic" "changes" {}\n')
    step, inputs = ACTION["runs"]["steps"][-1], {"PLAN": "*/plan.json", "SARIF": "out.sarif", "COMMENT": "gate"}

    done = run(step, **inputs)
    assert (done.returncode, "::error file=my stack/main.tf,line=1,title=topic-loss::" in done.stdout) == (1, True)
    where, body = github.comment
    assert where == "repos/o/r/issues/7/comments POST"
    assert all(text in body for text in ("#### my stack/plan.json", "/confirm NAME", Path("summary").read_text()))
    assert Path(Path("out").read_text().strip().removeprefix("report=")).read_text() in body
    assert json.loads(Path("out.sarif").read_text())["runs"][0]["results"]

    github.answer("pulls/7/reviews", review("/confirm orders-reader '$(touch ran)'"))
    comments = [{"id": number, "user": {"type": kind}, "body": body} for number, kind in ((1, "Bot"), (2, "User"))]
    github.answer("issues/7/comments", *comments)
    assert run(step, **inputs, CONFIRM="orders\n").returncode == 0
    assert github.comment[0] == "repos/o/r/issues/comments/1 PATCH"
    assert not Path("ran").exists()


def test_the_provisioning_workflow_posts_the_plan_and_applies_the_accepted_loss(github):
    github.program("provisioner", '#!/bin/sh\nprintf "[%s]" "$@"\ncase "$*" in *--confirm*) ;; *) exit 1 ;; esac\n')
    jobs = WORKFLOWS["provision.github.yml"]["jobs"].values()
    steps = {step["id"]: step for job in jobs for step in job["steps"] if "id" in step}
    assert run(steps["plan"]).returncode == 1
    assert github.comment[1].startswith("[plan][--all]")
    assert "[--digest]" in github.comment[1], "whole plans would be uploaded"

    github.answer("pulls/7/reviews", review("/confirm orders-reader 'a b'"))
    (github.folder / "repos_o_r_commits_merge_pulls").write_text("7 head\n")
    assert run(steps["apply"], GITHUB_SHA="merge", GITHUB_WORKFLOW="provision").returncode == 0
    assert Path("summary").read_text().endswith("[--confirm=orders-reader][--confirm=a b]")


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("Remove the stream\n\nDo not /confirm orders orders-reader", 1),
        ("Remove the stream\r\n\r\n/confirm orders\r\n/confirm orders-reader '$(touch ran)'\r\n", 0),
    ],
)
def test_the_gitlab_job_takes_losses_from_the_commit_and_leaves_its_report(github, tmp_path, message, code):
    job = yaml.load((ROOT / "ci" / "gate.gitlab.yml").read_text(), yaml.BaseLoader)["pubsub-gate"]
    shutil.copy(PLANS / "destroy.json", tmp_path / "plan.json")
    assert run({"run": "\n".join(job["script"])}, CI_COMMIT_MESSAGE=message).returncode == code
    assert "backlog-loss" in (tmp_path / job["artifacts"]["reports"]["junit"]).read_text()
    assert not Path("ran").exists()


@pytest.mark.parametrize(("verify", "status", "code"), [(0, 0, 0), (1, 0, 1), (0, 3, 3)])
def test_the_scheduled_workflow_runs_both_commands_and_fails_with_either(github, verify, status, code):
    github.program("provisioner", f'#!/bin/sh\necho "$1 $2"\n[ "$1" = verify ] && exit {verify}\nexit {status}\n')
    steps = [step for step in WORKFLOWS["watch.github.yml"]["jobs"]["watch"]["steps"] if "id" in step]
    assert all(step.get("if") == "${{ !cancelled() }}" for step in steps[1:])
    assert max(run(step).returncode for step in steps) == code
    assert Path("summary").read_text().splitlines() == ["verify --all", "    status --all"]


def test_the_workflows_use_only_options_that_exist():
    scripts = "".join(file.read_text() for file in (ROOT / "ci").iterdir())
    commands = re.findall(r"(?m)(?:^ +|run: |- )provisioner (\w+) (.*)", scripts)
    assert {name for name, _ in commands} == {"plan", "provision", "verify", "status", "check"}
    for name, arguments in commands:
        shown = CliRunner().invoke(provisioner, [name, "--help"]).stdout
        assert set(re.findall(r"--[a-z-]+", arguments)) <= set(re.findall(r"--[a-z-]+", shown)), name


def test_no_action_is_a_release_that_runs_on_node_20():
    first_on_node_24 = {"checkout": 5, "setup-python": 6, "upload-artifact": 6, "setup-terraform": 4, "auth": 3}
    files = [ROOT / "action.yml", *(ROOT / "ci").iterdir(), *(ROOT / ".github" / "workflows").iterdir()]
    used = re.findall(r"uses: \S+/(\S+)@v(\d+)", "".join(file.read_text() for file in files))
    assert used and all(int(major) >= first_on_node_24[action] for action, major in used)
