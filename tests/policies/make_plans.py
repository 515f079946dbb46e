"""Plans each configuration with the pinned Terraform or OpenTofu, and writes plans/NAME.json.

    provisioner sandbox exec -- python -m tests.policies.make_plans [NAME...]

NAME.before.tf is applied first. So is a configuration that uses var.changed, with that false.
A `# tool: tofu` line picks OpenTofu, and a `# plan: FLAGS` line adds flags. Start from an empty sandbox.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from provisioner.engine import toolchain

CONFIGURATIONS = Path(__file__).with_name("configurations")
PLANS = Path(__file__).with_name("plans")


def names():
    return sorted({path.name.partition(".")[0] for path in CONFIGURATIONS.glob("*.tf")} - {"common"})


def make(name):
    text = (CONFIGURATIONS / f"{name}.tf").read_text()
    notes = dict(re.findall(r"^# (tool|plan): (.*)$", text, re.MULTILINE))
    tool = toolchain.opentofu() if notes.get("tool") == "tofu" else toolchain.terraform()
    before = CONFIGURATIONS / f"{name}.before.tf"
    project = f"-var=project=demo-{name[:24].rstrip('-')}"
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments):
            return subprocess.run([tool, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE).stdout

        shutil.copytree(CONFIGURATIONS / "modules", Path(folder, "modules"))
        shutil.copy(CONFIGURATIONS / "common.tf", folder)
        Path(folder, "main.tf").write_text(before.read_text() if before.exists() else text)
        run("init")
        if before.exists() or "var.changed" in text:
            run("apply", "-auto-approve", project, "-var=changed=false")
        Path(folder, "main.tf").write_text(text)
        run("plan", "-out=tfplan", project, "-var=changed=true", *notes.get("plan", "").split())
        plan = json.loads(run("show", "-json", "tfplan"))
    plan.pop("timestamp", None)
    (PLANS / f"{name}.json").write_text(json.dumps(plan, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    with ThreadPoolExecutor(3) as pool:
        for job in [pool.submit(make, name) for name in sys.argv[1:] or names()]:
            job.result()
