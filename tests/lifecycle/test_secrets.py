"""A push endpoint can hold a token. It must reach no file that others can read, and no file that CI uploads."""

import os
import stat

import pytest

TOKEN = "s3cr3t-t0ken"
SPEC = f"""\
subscriptions:
  a: {{name: orders-a}}
  b: {{name: orders-b}}
  c: {{name: orders-c}}
  hook: {{push: {{endpoint: "https://example.com/changes?token={TOKEN}"}}}}
"""


@pytest.fixture
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.mark.xdist_group("edits")
def test_only_the_owner_can_read_a_file_with_a_push_token(provisioned, usual_umask):
    stage = provisioned
    spec = stage.write(SPEC)
    # Release 0.2.0 left its state readable by everyone.
    (stage.workspace / "terraform.tfstate").chmod(0o644)
    stage("plan", "orders", "--out", "whole.json", code=0)
    stage("plan", "orders", "--out", "digest.json", "--digest", code=0)
    assert TOKEN not in stage("provision", "orders", "--plan", "digest.json", code=0).output

    files = [path for path in stage.folder.rglob("*") if path.is_file() and path != spec]
    # Terraform's own plan is a zip archive, so the token does not show in its bytes.
    holders = [path for path in files if ".terraform" not in path.parts and TOKEN.encode() in path.read_bytes()]
    holders += stage.workspace.glob("*.tfplan")
    assert {"whole.json", "terraform.tfstate"} <= {path.name for path in holders}
    assert stage.folder / "digest.json" not in holders
    assert [path.name for path in holders if stat.S_IMODE(path.stat().st_mode) != 0o600] == []
