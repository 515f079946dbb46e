import secrets
from contextlib import ExitStack

import pytest

from provisioner.cloud import Cloud
from provisioner.sandbox import session
from provisioner.target import open_target, sandbox_target
from tests.contract.stage import Stage

REGION = "us-central1"
LIVE = pytest.param("gcp", marks=[pytest.mark.live, pytest.mark.timeout(3600)])


@pytest.fixture(scope="session", params=["sandbox", LIVE])
def operator(request, tmp_path_factory):
    if request.param == "sandbox":
        with session.join(tmp_path_factory.mktemp("contract")) as joined:
            yield Cloud(sandbox_target(joined), f"contract-{secrets.token_hex(4)}", REGION)
    elif project := request.config.getoption("--project"):
        with open_target("gcp") as target:
            yield Cloud(target, project, REGION)
    else:
        pytest.fail("Name a project that the tests may use: make test-live PROJECT=ID", pytrace=False)


@pytest.fixture
def stage(operator):
    with ExitStack() as cleanup:
        yield Stage(operator, cleanup)
