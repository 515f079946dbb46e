"""For the test tab of a CI system. An unknown is an error, and a waived finding is skipped."""

from collections import Counter
from xml.etree import ElementTree

from provisioner.report import Report
from provisioner.report.common import lines_of, place, printable, said

_TAGS = {"fail": "failure", "unknown": "error", "waived": "skipped"}


def render(report: Report) -> str:
    count = Counter(finding.status for finding in report.findings)
    totals = {"tests": count.total(), "failures": count["fail"], "errors": count["unknown"], "skipped": count["waived"]}
    attributes = {"name": "pubsub-provisioner"} | {name: str(number) for name, number in totals.items()}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    seen: Counter[tuple[str, str]] = Counter()
    for finding in report.findings:
        name = printable(" at ".join(filter(None, [finding.resource, place(finding)])))
        # GitLab keeps one case of each name, which could be the one that passed.
        seen[finding.rule, name] += 1
        name += f" ({seen[finding.rule, name]})" if seen[finding.rule, name] > 1 else ""
        case = ElementTree.SubElement(suite, "testcase", classname=finding.rule, name=name)
        detail = "\n".join(printable(text) for text in (said(finding), finding.fix) if text)
        if finding.status in _TAGS:
            ElementTree.SubElement(case, _TAGS[finding.status], message=printable(said(finding))).text = detail
        elif finding.status == "warn":
            ElementTree.SubElement(case, "system-out").text = f"Warning: {detail}"
    ElementTree.SubElement(suite, "system-out").text = "\n".join(lines_of(report.lead + report.closing))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "us-ascii").decode()}\n'
