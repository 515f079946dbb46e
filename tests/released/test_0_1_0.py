"""Opens what release 0.1.0 stored. That release made the files itself, with these commands:

    provision --all
    publish example FILE; read example --outdir out; publish example FILE
    publish halfway FILE
    replace halfway    # to turn ordering on. The sandbox refused the new subscription, after the old one was deleted

Logs, plans, `.terraform` folders and the sandbox's token secret were left out.
"""

import pytest

from tests.released import stored
from tests.support import Cli

pytestmark = pytest.mark.xdist_group("released-0.1.0")


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with stored.opened("0.1.0", 1799076962, tmp_path_factory.mktemp("released")) as opened:
        yield opened


@pytest.fixture
def cli(sandbox):
    return Cli(sandbox.folder)


@pytest.mark.parametrize("name", ["example", "wide"])
def test_the_next_provision_needs_no_confirm_and_replaces_nothing(cli, sandbox, name):
    stored.assert_provision_harms_nothing(cli, sandbox, name)


def test_read_goes_on_in_its_folder(cli):
    stored.assert_read_goes_on(cli)


@pytest.mark.soak
def test_an_unfinished_replace_is_noticed_and_finished_with_its_backlog(cli, sandbox):
    stored.assert_replace_is_finished(cli, sandbox)
