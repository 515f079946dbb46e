import pytest

from provisioner.sandbox import session
from tests.lifecycle.stage import Stage


@pytest.fixture
def stage(tmp_path):
    with session.join(tmp_path) as joined:
        yield Stage(tmp_path, joined)
