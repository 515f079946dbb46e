"""JUnit XML, for the test tab of a CI system. An unknown is an error, and a waived finding is skipped."""

from collections import Counter
from xml.etree import ElementTree

from provisioner.report import Report
from provisioner.report.common import joined, lines_of, position, printable, said
from pubsub_policies.findings import Finding

_TAGS = {"fail": "failure", "unknown": "error", "waived": "skipped"}


def render(report: Report) -> str:
    count = Counter(finding.status for finding in report.findings)
    totals = {"tests": count.total(), "failures": count["fail"], "errors": count["unknown"], "skipped": count["waived"]}
    attributes = {"name": "pubsub-provisioner"} | {name: str(number) for name, number in totals.items()}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    seen: Counter[tuple[str, str]] = Counter()
    for finding in report.findings:
        name = _name(finding)
        # GitLab keeps one case of each name, which could be the one that passed.
        seen[finding.rule, name] += 1
        if seen[finding.rule, name] > 1:
            name += f" ({seen[finding.rule, name]})"
        case = ElementTree.SubElement(suite, "testcase", classname=finding.rule, name=name)
        if finding.location:
            case.attrib.update(file=printable(finding.location.file), line=str(finding.location.line))
        texts = [printable(text) for text in (said(finding), position(finding), finding.fix)]
        detail = joined("\n", *texts, *lines_of([finding.hcl]))
        if finding.status in _TAGS:
            ElementTree.SubElement(case, _TAGS[finding.status], message=printable(said(finding))).text = detail
        elif finding.status == "warn":
            ElementTree.SubElement(case, "system-out").text = f"Warning: {detail}"
    ElementTree.SubElement(suite, "system-out").text = "\n".join(lines_of(report.lead + report.closing))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "us-ascii").decode()}\n'


def _name(finding: Finding) -> str:
    """The name leaves out the line, so that a case keeps its name from one run to the next."""
    place = finding.source
    if finding.address != finding.resource:
        place = joined(" in ", finding.address, finding.source)
    return printable(joined(" at ", finding.resource, place))
