"""The verifier's own table of roles agrees with the one that the sandbox enforces."""

import pytest

from provisioner.sandbox.server.roles import PERMISSIONS, ROLES
from provisioner.verify import roles


@pytest.mark.parametrize("role", roles.KNOWN)
def test_a_known_role_holds_what_we_think(role):
    assert roles.KNOWN[role] == ROLES[role] & roles.ASKED["project"]


def test_every_permission_asked_about_exists():
    assert frozenset().union(*roles.ASKED.values()) <= PERMISSIONS
