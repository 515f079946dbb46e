"""The table of roles agrees with the one that the sandbox enforces."""

import pytest

from provisioner.sandbox.server.roles import PERMISSIONS, ROLES
from provisioner.verify.permissions import ASKED
from pubsub_policies import roles


@pytest.mark.parametrize("role", roles.ROLES)
def test_a_known_role_holds_what_we_think(role):
    assert roles.ROLES[role] == ROLES[role] & ASKED["project"]


def test_every_permission_asked_about_exists():
    assert frozenset().union(*ASKED.values()) <= PERMISSIONS
