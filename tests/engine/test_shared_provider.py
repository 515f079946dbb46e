import json
import subprocess

import psutil

from provisioner.engine import toolchain
from provisioner.engine.shared_provider import SharedProvider


def test_the_provider_lasts_as_long_as_a_terraform_does_and_no_longer(monkeypatch):
    monkeypatch.setattr("provisioner.engine.shared_provider._STOP_SECONDS", 0.5)
    shared = SharedProvider()
    environment = toolchain.environment()
    variables = shared.variables(toolchain.provider(), environment)
    address = json.loads(variables["TF_REATTACH_PROVIDERS"])["registry.terraform.io/hashicorp/google"]
    provider = psutil.Process(address["Pid"])

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=shared.lifeline):
        shared.close()
        assert provider.is_running()
    provider.wait(timeout=30)


def test_a_provider_that_cannot_start_leaves_each_terraform_to_start_its_own():
    shared = SharedProvider()
    assert shared.variables("/bin/false", {}) == {}
    shared.close()
