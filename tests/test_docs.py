"""Runs what the README and docs show. A `console` block, which needs Google Cloud, is only checked for its flags."""

import os
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import pytest

from provisioner import spec
from provisioner.cli import JOBS, provisioner
from tests import packages, picture
from tests.support import PROVISIONER, ROOT, Cli, assert_current

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# tests/test_fresh_machine.py covers installing, and these would run the suite inside itself.
ELSEWHERE = re.compile(r"^(make (test|bench|setup|interop)|pip install).*$", re.M)


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """As much of a checkout as the docs use, with `example` and `orders` provisioned."""
    folder = tmp_path_factory.mktemp("docs")
    (folder / "migrations").mkdir()
    for name in ("Makefile", "migrations/example.yaml", "migrations/tables.csv"):
        shutil.copy(ROOT / name, folder / name)
    for name in (".venv", ".venv-checkov", "pyproject.toml", "requirements", "policies", "tests"):
        (folder / name).symlink_to(ROOT / name)
    Cli(folder).spec("orders", "project: acme-prod\nregion: us-central1\ntarget: sandbox\n")
    with ThreadPoolExecutor() as pool:
        example, _ = pool.map(lambda name: Cli(folder)("provision", name, code=0), ["example", "orders"])
    (folder / "example.out").write_text(example.stdout)
    return folder


@pytest.mark.xdist_group("docs")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_commands_on_a_page_work_in_order(page, checkout, tmp_path):
    shutil.copytree(checkout, tmp_path, symlinks=True, dirs_exist_ok=True)
    script = ELSEWHERE.sub("", "".join(blocks(page, "sh")))
    path = os.pathsep.join([str(Path(PROVISIONER).parent), os.environ["PATH"], str(ROOT / ".venv-checkov" / "bin")])
    environment = {**os.environ, "PATH": path}
    done = subprocess.run(["bash", "-exc", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.mark.xdist_group("docs")
def test_the_readmes_picture_is_current(checkout):
    drawn = picture.terminal("make provision MIGRATION=example", (checkout / "example.out").read_text())
    assert_current(ROOT / "docs" / "provision.svg", drawn)


def test_the_index_lists_every_page():
    index = (ROOT / "docs" / "README.md").read_text()
    assert [page.name for page in PAGES if f"{page.name})" not in index and page.name != "README.md"] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_for_google_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text()):
        assert (page.parent / link).exists(), link
    for line in re.findall(r"\$ provisioner (.*)", "".join(blocks(page, "console"))):
        name, *arguments = shlex.split(line, comments=True)
        if ">" in arguments:
            del arguments[arguments.index(">") :]
        # An earlier command of the page would have written these.
        for argument in arguments:
            if re.fullmatch(r"[\w-]+\.(csv|json)", argument):
                Path(argument).touch()
        root = click.Context(provisioner, **provisioner.context_settings)
        provisioner.get_command(root, name).make_context(name, arguments, root)


def test_the_specs_in_the_docs_are_valid(tmp_path):
    shown = [block for page in PAGES for block in blocks(page, "yaml") if block.startswith(("project:", "workload:"))]
    assert shown
    for block in shown:
        head = "" if block.startswith("project:") else "project: acme-prod\nregion: us-central1\n"
        (tmp_path / "orders.yaml").write_text(head + block)
        assert spec.load(str(tmp_path / "orders.yaml")).subscriptions


def test_the_readme_shows_the_example_as_it_is():
    assert (ROOT / "migrations" / "example.yaml").read_text().endswith(blocks(ROOT / "README.md", "yaml")[0])


def test_help_lists_every_command_under_a_job_with_its_whole_summary(cli):
    shown = " ".join(cli("--help", env={"COLUMNS": "60"}, code=0).stdout.split())
    root = click.Context(provisioner)
    for job, names in JOBS.items():
        assert f"{job}: {next(iter(names))} " in shown
        for name in names:
            assert f" {name} {provisioner.get_command(root, name).help.partition('.')[0]}" in shown


def test_a_mistyped_command_gets_a_suggestion(cli):
    assert "Did you mean 'status'?" in cli("stauts", code=2).stderr


def test_no_message_points_at_a_page_that_an_installed_user_lacks():
    sources = [*(ROOT / "provisioner").rglob("*.py"), *(ROOT / "policies").rglob("*.py")]
    assert [file for file in sources if re.search(r"docs/[\w-]+\.md", file.read_text())] == []


def test_the_workflows_pass_actionlint():
    workflows = [ROOT / "ci" / "provision.github.yml", ROOT / ".github" / "workflows" / "ci.yml"]
    done = subprocess.run([packages.actionlint(), *workflows], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
