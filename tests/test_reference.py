import pytest

from provisioner.spec.reference import json_schema
from tests.support import ROOT, assert_current
from tools import reference


@pytest.mark.parametrize(
    ("page", "generate"),
    [("spec.md", reference.spec_keys), ("modules.md", reference.modules), ("commands.md", reference.commands)],
)
def test_the_reference_is_current(page, generate):
    assert_current(ROOT / "docs" / page, reference.refreshed(ROOT / "docs" / page, generate()))


def test_the_json_schema_is_current():
    assert_current(ROOT / "docs" / "spec.schema.json", json_schema())
