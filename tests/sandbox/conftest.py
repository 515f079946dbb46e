import pytest

from provisioner.sandbox import session
from tests.sandbox.project import Project


@pytest.fixture(scope="session")
def shared_sandbox(tmp_path_factory):
    with session.join(tmp_path_factory.mktemp("sandbox")) as joined:
        yield joined


@pytest.fixture
def project(shared_sandbox):
    return Project(shared_sandbox)
