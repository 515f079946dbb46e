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


def terraform_of(plan: str) -> str:
    """A block for each resource, with each argument that the plan's configuration lists."""

    def body(expressions: dict) -> Iterator[str]:
        for name, value in expressions.items():
            if isinstance(value, list):
                yield from (f"{name} {{", *body(value[0]), "}")
            elif "references" in value:
                yield f"{name} = {value['references'][0]}"
            else:
                yield f"{name} = {json.dumps(value.get('constant_value'))}"

    blocks = json.loads(plan)["configuration"]["root_module"]["resources"]
    return "\n".join(
        "\n".join([f'resource "{b["type"]}" "{b["name"]}" {{', *body(b["expressions"]), "}\n"]) for b in blocks
    )


def unordered(folder: Path, streams: int) -> Path:
    """A plan with one finding for each stream, beside its source."""
    plan = multiplied(streams).replace('"enable_message_ordering":true', '"enable_message_ordering":false')
    folder.mkdir()
    (folder / "main.tf").write_text(terraform_of(plan), encoding="utf-8")
    (folder / "plan.json").write_text(plan, encoding="utf-8")
    return folder / "plan.json"


def stacks(folder: Path, count: int) -> Path:
    """That many small plans, each with its source and a finding."""
    folder.mkdir()
    for number in range(count):
        plan = unordered(folder / str(number), 1)
        plan.write_text(plan.read_text(encoding="utf-8").replace("orders0", f"orders{number}"), encoding="utf-8")
    return folder


def run(folder: Path) -> Iterator[Row]:
    def ours(plan: Path, code: int = 0) -> Timing:
        return timed([PROVISIONER, "check", plan], folder, runs=21, codes=(code,))

    def theirs(plan: Path, *more: object, runs: int = 5) -> Timing:
        command = [CHECKOV, "--framework", "terraform_plan", "--skip-download", "--compact", "--quiet", "-f", plan]
        # It fails every topic that has no customer key.
        return timed([*command, *more], folder, runs=runs, codes=(1,), env=ENVIRONMENT)

    large, huge = folder / "large.json", folder / "huge.json"
    large.write_text(multiplied(250), encoding="utf-8")
    huge.write_text(multiplied(2500), encoding="utf-8")
    checked = {}
    for size, plan, goal in (("7", SAFE, 40), ("1,750", large, 65)):
        stock, checked[plan] = theirs(plan), ours(plan)
        yield faster(f"`check`, {size} resources, against checkov", checked[plan], stock, goal)
        adapted = theirs(plan, "--external-checks-dir", CHECKS, runs=1)
        yield faster(f"checkov with our rules, {size} resources, against without", adapted, stock)
    faulty = unordered(folder / "faulty", 100)
    yield faster(
        "`check`, 700 resources with 100 findings to place, against checkov", ours(faulty, 1), theirs(faulty), 20
    )
    on_large, on_huge = checked[large], ours(huge)
    yield under("`check`, 17,500 resources, against 1,750", on_huge.seconds / on_large.seconds, 11, "times as long")
    yield under("Its memory", on_huge.peak_mb, 500, "MB")
    few, many = (ours(stacks(folder / f"stacks-{count}", count), 1) for count in (20, 200))
    yield under("`check`, 200 plans in one process", many.seconds, 2, "s")
    yield under("The same against 20 plans", many.seconds / few.seconds, 11, "times as long")
