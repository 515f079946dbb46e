"""The two ways in: `make provision` in a fresh clone, and the wheel in the user's own repository."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from provisioner.engine import toolchain
from tests import packages
from tests.support import CHECKOV, ROOT


def run(*command, folder, env=None, code=0):
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def online(**more):
    """pip and the toolchain need the machine's own way out. The sandbox still shuts Terraform in."""
    return {name: value for name, value in packages.online().items() if name not in ("MAKEFLAGS", "MAKELEVEL")} | more


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "a clone"
    for name in run("git", "ls-files", "-co", "--exclude-standard", folder=ROOT).stdout.splitlines():
        # Git for Windows clones a link as a text file.
        assert not (ROOT / name).is_symlink(), name
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "-q", folder=folder)
    run("git", "add", "-A", folder=folder)
    return folder


def test_make_provision_sets_itself_up_and_a_second_run_changes_nothing(clone, tmp_path):
    env = online(PROVISIONER_CACHE=str(tmp_path / "cache"), PYTHON=sys.executable)
    first = run("make", "provision", "MIGRATION=example", folder=clone, env=env)
    for said in ("publisher, viewer, subscriber, editor", "a month", "may be down for 1d", "sandbox", "Next, to run"):
        assert said in first.stdout
    assert len(first.stdout.splitlines()) <= 24
    assert not run("git", "ls-files", "-mo", "--exclude-standard", folder=clone).stdout
    assert not list(clone.glob(".venv*/bin/checkov"))

    # With no way out at all this time.
    env = {**os.environ, "PROVISIONER_CACHE": env["PROVISIONER_CACHE"]}
    assert "nothing to change" in run("make", "provision", "MIGRATION=example", folder=clone, env=env).stdout
    hostile = "x'; touch hacked; echo '$(shell touch hacked)"
    assert "no migration" in run("make", "verify", f"MIGRATION={hostile}", folder=clone, env=env, code=2).stderr
    assert not (clone / "hacked").exists()
    run("make", "destroy", "MIGRATION=example", "CONFIRM=example", folder=clone, env=env)


def test_the_wheel_from_the_sdist_works_beside_the_users_own_policies_package(clone, tmp_path):
    # With no flag, `build` makes the sdist and then the wheel from it.
    run(sys.executable, "-m", "build", "--no-isolation", folder=clone)
    (wheel,) = clone.glob("dist/*.whl")
    names = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    assert names == {"provisioner", "pubsub_policies"}
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    run(*pip, "install", "--no-deps", "--no-index", wheel, folder=tmp_path)
    # Borrows the dependencies. A path added this way does not bring the checkout along.
    (next(home.glob("lib/*/site-packages")) / "dependencies.pth").write_text(str(Path(pytest.__file__).parents[1]))
    mine = tmp_path / "mine"
    (mine / "policies").mkdir(parents=True)
    (mine / "policies" / "__init__.py").write_text("raise SystemExit('the wrong policies')")
    shutil.copy(clone / "migrations" / "example.yaml", mine)
    shutil.rmtree(clone)

    def provisioner(*arguments):
        env = {**os.environ, "PYTHONPATH": ".", "PATH": f"{CHECKOV.parent}{os.pathsep}{os.environ['PATH']}"}
        return run(home / "bin/provisioner", *arguments, folder=mine, env=env).stdout

    assert "Stream example" in provisioner("provision", "example.yaml")
    provisioner("cost", "example.yaml", "--html", "cost.html")
    assert "<svg" in (mine / "cost.html").read_text()
    assert "passed" in provisioner("check", "--checkov", ROOT / "tests" / "policies" / "plans" / "safe-create.json")


def test_runs_that_start_together_fetch_once_and_share_one_whole_copy(tmp_path):
    script = (
        "from provisioner.engine import toolchain as t; import os; os.execv(t.terraform(), ['terraform', 'version'])"
    )
    env = online(PROVISIONER_CACHE=str(tmp_path))
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: run(sys.executable, "-c", script, folder=tmp_path, env=env), range(3)))
    assert all("Terraform v" in result.stdout for result in runs)
    assert sum("Fetching" in result.stderr for result in runs) == 1


def test_the_users_own_terraform_fetches_the_provider_where_conda_forge_cannot(cli):
    """Their Terraform's source for it is played by our mirror."""
    theirs = {"TF_CLI_CONFIG_FILE": toolchain.environment()["TF_CLI_CONFIG_FILE"]}
    env = theirs | {"PROVISIONER_CACHE": str(cli.folder / "cache"), "PROVISIONER_CONDA_CHANNEL": cli.folder.as_uri()}
    example = ROOT / "migrations" / "example.yaml"
    assert "9 to add" in cli("plan", example, "--terraform", toolchain.opentofu(), env=env, code=0).stdout
    assert len(list(cli.folder.glob("cache/*/terraform-provider-google-*/plugins/*/hashicorp"))) == 2
