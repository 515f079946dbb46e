"""Tells a whole plan from the other files that people have to hand."""

import json
from typing import Any

MAX_BYTES = 500_000_000
MAKE_ONE = "terraform plan -out=tfplan && terraform show -json tfplan > plan.json"
_LOG = "this is the log of `plan -json`, not the plan"


class NotAPlan(ValueError):
    def __init__(self, what: str, fix: str = "Make the plan with") -> None:
        self.what = what
        self.fix = f"{fix}: {MAKE_ONE}"
        super().__init__(f"{what}. {self.fix}")


def parse_plan(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise NotAPlan(f"it is over the limit of {MAX_BYTES:,} bytes", "Split the configuration, then run")
    try:
        # From bytes, json also reads the UTF-16 and the byte-order marks that PowerShell writes.
        plan = json.loads(data)
    except json.JSONDecodeError as error:
        raise NotAPlan(_not_json(error)) from None
    except RecursionError:
        raise NotAPlan("it is nested deeper than any plan") from None
    except ValueError:
        if data.startswith(b"PK"):
            raise NotAPlan("this is a binary plan") from None
        raise NotAPlan("it is cut off, or is not UTF-8 or UTF-16 text") from None
    if not isinstance(plan, dict):
        raise NotAPlan("this JSON is not a Terraform plan")
    if "@level" in plan:
        raise NotAPlan(_LOG)
    if "lineage" in plan or "values" in plan or set(plan) == {"format_version"}:
        raise NotAPlan("this is a state file, not a plan")
    if "format_version" not in plan or "planned_values" not in plan:
        raise NotAPlan("this JSON is not a Terraform plan")
    version = str(plan["format_version"])
    if version.partition(".")[0] not in ("0", "1"):
        raise NotAPlan(f"its format version is {version[:20]!r}, and only 0.x and 1.x are known", "With Terraform 1.x")
    if plan.get("errored"):
        raise NotAPlan("this plan errored, so it is only a part", "Fix Terraform's error, then run")
    return plan


def _not_json(error: json.JSONDecodeError) -> str:
    start = error.doc[:4096].lstrip()
    if not error.doc.strip():
        return "it is empty"
    if start.startswith("PK"):
        return "this is a binary plan"
    if '"@level"' in start:
        return _LOG
    if start.startswith("[command]"):
        return "it holds the output of setup-terraform's wrapper (set terraform_wrapper: false)"
    if not start.startswith("{"):
        return "this is text, such as Terraform prints for people, not a plan in JSON"
    if error.msg == "Extra data":
        return f"something follows the JSON, at line {error.lineno}, column {error.colno}"
    return f"its JSON is cut off or damaged, at line {error.lineno}, column {error.colno}"
