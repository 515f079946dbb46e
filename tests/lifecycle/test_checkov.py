import pytest

from tests.gate.test_checkov import WITH_CHECKOV, company
from tests.lifecycle.stage import SPEC


@pytest.mark.xdist_group("edits")
def test_a_companys_check_stops_even_an_unchanged_provision_until_it_is_waived(provisioned):
    company(provisioned.folder, "check: ACME_1")
    ran = provisioned("provision", "orders", "--checkov", "--format=json", env=WITH_CHECKOV, code=1)
    failed = [(found["rule"], found["resource"]) for found in ran.findings("fail")]
    assert failed == [("checkov:acme_1", "projects/acme-prod/topics/orders")]

    waiver = "{rule: 'checkov:ACME_1', resource: orders, reason: shared}, "
    provisioned.write(SPEC.replace("waivers: [", f"waivers: [{waiver}"))
    ran = provisioned("plan", "orders", "--checkov", "--format=json", env=WITH_CHECKOV, code=0)
    assert "checkov:acme_1" in ran.rules("waived")
