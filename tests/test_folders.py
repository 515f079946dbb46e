"""A read-only home or checkout names the variable that moves the cache or the work folder."""

import sys

import pytest

from tests.support import Cli

# Not even root can make a folder here.
READ_ONLY = "/System" if sys.platform == "darwin" else "/sys"


@pytest.fixture(autouse=True)
def spec(cli):
    cli.spec("orders", "project: acme-prod\nregion: us-central1\ntarget: sandbox\n")


def test_a_read_only_home_names_the_caches_variable(cli):
    home = {"HOME": READ_ONLY, "XDG_CACHE_HOME": "", "PROVISIONER_CACHE": ""}
    assert "Set PROVISIONER_CACHE to a writable folder" in cli("plan", "orders", env=home, code=3).stderr


def test_a_read_only_checkout_names_the_work_folders_variable(cli):
    spec = cli.folder / "migrations" / "orders.yaml"
    in_read_only = Cli(READ_ONLY)
    assert "Set PROVISIONER_WORK_FOLDER to a writable folder" in in_read_only("plan", spec, code=3).stderr

    moved = {"PROVISIONER_WORK_FOLDER": str(cli.folder / "work")}
    assert "to add" in in_read_only("plan", spec, env=moved, code=0).stdout
    assert (cli.folder / "work" / ".provisioner" / "state" / "sandbox").is_dir()
    in_read_only("sandbox", "reset", env=moved, code=0)
    assert not (cli.folder / "work" / ".provisioner" / "state" / "sandbox").exists()
