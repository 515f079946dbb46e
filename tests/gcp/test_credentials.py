"""Opening `gcp` gives Terraform and Python the same credentials. No call is made."""

import json
import os
import subprocess

import pytest

from provisioner.errors import BadInput, CannotFinish
from provisioner.target import open_target

pytestmark = pytest.mark.fast
LOGIN = {"type": "authorized_user", "client_id": "id", "client_secret": "secret", "refresh_token": "token"}


@pytest.fixture
def log_in(tmp_path, monkeypatch):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("GOOGLE_", "CLOUDSDK_"))}
    monkeypatch.setattr(os, "environ", environment | {"HOME": str(tmp_path)})
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a program was started"))
    monkeypatch.chdir(tmp_path)

    def log_in(folder=".config/gcloud", **more):
        file = tmp_path / folder / "application_default_credentials.json"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(LOGIN | more))
        return file

    return log_in


def opened():
    with open_target("gcp") as target:
        return target


def test_a_persons_login_serves_both_without_starting_gcloud(log_in):
    file = log_in()
    os.environ["GOOGLE_OAUTH_ACCESS_TOKEN"] = "another's"
    target = opened()
    assert target.credentials().refresh_token == "token"
    assert target.terraform_environment["GOOGLE_APPLICATION_CREDENTIALS"] == str(file)
    assert not {"GOOGLE_OAUTH_ACCESS_TOKEN", "USER_PROJECT_OVERRIDE"} & target.terraform_environment.keys()


def test_both_charge_the_same_quota_project(log_in):
    def charged():
        target = opened()
        assert target.terraform_environment["USER_PROJECT_OVERRIDE"] == "true"
        return {target.credentials().quota_project_id, target.terraform_environment["GOOGLE_BILLING_PROJECT"]}

    log_in(quota_project_id="acme-dev")
    assert charged() == {"acme-dev"}
    os.environ["GOOGLE_CLOUD_QUOTA_PROJECT"] = "acme-tools"
    assert charged() == {"acme-tools"}


def test_a_login_that_only_terraform_would_find_is_refused(log_in):
    log_in()
    os.environ["CLOUDSDK_CONFIG"] = "work"
    with pytest.raises(BadInput, match="holds no login"):
        opened()
    file = log_in("work", refresh_token="work")
    target = opened()
    assert target.credentials().refresh_token == "work"
    assert target.terraform_environment["GOOGLE_APPLICATION_CREDENTIALS"] == str(file)


@pytest.mark.parametrize("text", ["{", '{"type": "authorized_user"}'])
def test_a_damaged_login_is_named(log_in, text):
    log_in().write_text(text)
    with pytest.raises(CannotFinish, match=r"application_default_credentials\.json"):
        opened()
