"""`provision` against the same steps by hand, on one sandbox."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import CHECKOV, PROVISIONER, ROOT, Row, faster, timed
from provisioner.engine import toolchain
from provisioner.sandbox import session

BY_HAND = """
terraform init && terraform plan -out=plan && terraform show -json plan > plan.json &&
"$0" -f plan.json --framework terraform_plan --skip-download --quiet --soft-fail && terraform apply plan
"""
# The example, and a large stream with every feature.
LARGE = "".join(f"  s{number}: {{dead_letter: {{}}}}\n" for number in range(10))
SPECS = {
    "": (ROOT / "migrations" / "example.yaml").read_text(),
    ", 10 subscriptions with dead letters and alerts": (
        f"project: acme-prod\nregion: us-central1\ntarget: sandbox\nalerts: {{}}\nsubscriptions:\n{LARGE}"
    ),
}


def terraform_environment(sandbox: session.Session) -> dict[str, str]:
    return sandbox.environment() | toolchain.environment() | {"CKV_SKIP_PACKAGE_UPDATE_CHECK": "true"}


def run(folder: Path) -> Iterator[Row]:
    with session.join(folder) as sandbox:
        for number, (label, text) in enumerate(SPECS.items()):
            ours, theirs = f"ours{number}", f"theirs{number}"
            for name in (ours, theirs):
                (folder / f"{name}.yaml").write_text(text.replace("acme-prod", f"acme-{name}"))
            timed([PROVISIONER, "render", theirs, "--out", theirs], folder)
            for work, runs, goal in (("First", 1, 1), ("Unchanged", 5, 2)):
                by_hand = timed(
                    ["sh", "-c", BY_HAND, CHECKOV], folder / theirs, runs, env=terraform_environment(sandbox)
                )
                provisioned = timed([PROVISIONER, "provision", ours], folder, runs)
                yield faster(f"{work} `provision`{label}, against by hand", provisioned, by_hand, goal)
