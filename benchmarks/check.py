"""`check` beside stock checkov, on a real plan and on many copies of its stream."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import CHECKOV, PROVISIONER, ROOT, Row, Timing, faster, timed, under
from provisioner.gate.checkov import CHECKS, ENVIRONMENT

SAFE = ROOT / "tests" / "policies" / "plans" / "safe-create.json"


def multiplied(copies: int) -> str:
    """The plan of that many separate streams, of seven resources each."""
    plan = json.loads(SAFE.read_bytes())
    for resources in (
        plan["resource_changes"],
        plan["planned_values"]["root_module"]["resources"],
        plan["configuration"]["root_module"]["resources"],
    ):
        blocks = "|".join(resource["name"] for resource in resources)
        template = re.sub(rf'(google_\w+\.|"name": ")({blocks})\b', r"\1\2_COPY", json.dumps(resources))
        template = template.replace("orders", "ordersCOPY")
        resources[:] = [each for copy in range(copies) for each in json.loads(template.replace("COPY", str(copy)))]
    return json.dumps(plan, separators=(",", ":"))


def run(folder: Path) -> Iterator[Row]:
    def ours(plan: Path) -> Timing:
        return timed([PROVISIONER, "check", plan], folder, runs=5)

    def theirs(plan: Path, *more: object) -> Timing:
        command = [CHECKOV, "--framework", "terraform_plan", "--skip-download", "--compact", "--quiet", "-f", plan]
        # It fails every topic that has no customer key.
        return timed([*command, *more], folder, runs=3, codes=(1,), env=ENVIRONMENT)

    large, huge = folder / "large.json", folder / "huge.json"
    large.write_text(multiplied(250), encoding="utf-8")
    huge.write_text(multiplied(2500), encoding="utf-8")
    checked = {}
    for size, plan, goal in (("7", SAFE, 10), ("1,750", large, 50)):
        stock, checked[plan] = theirs(plan), ours(plan)
        yield faster(f"`check`, {size} resources, against checkov", checked[plan], stock, goal)
        adapted = theirs(plan, "--external-checks-dir", CHECKS)
        yield faster(f"checkov with our rules, {size} resources, against without", adapted, stock)
        made = timed(["make", "check", f"PLAN={plan}"], ROOT, runs=3)
        yield faster(f"`make check`, which runs both, {size} resources, against checkov", made, stock)
    on_large, on_huge = checked[large], ours(huge)
    yield under("`check`, 17,500 resources, against 1,750", on_huge.seconds / on_large.seconds, 11, "times as long")
    yield under("Its memory", on_huge.peak_mb, 500, "MB")
