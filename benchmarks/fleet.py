"""Many migrations, against the same resources in one Terraform root."""

import contextlib
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.measure import PROVISIONER, ROOT, Row, faster, timed, under
from benchmarks.provision import terraform_environment
from provisioner import concurrency
from provisioner.sandbox import session


def write_specs(folder: Path, project: str, count: int) -> None:
    shutil.rmtree(folder / "migrations", ignore_errors=True)
    (folder / "migrations").mkdir()
    for number in range(count):
        text = f"project: {project}\nregion: us-central1\ntarget: sandbox\nsubscriptions: {{reader: {{drain: true}}}}\n"
        (folder / "migrations" / f"orders{number}.yaml").write_text(text)


def one_root(folder: Path, project: str, count: int, env: dict[str, str]) -> Path:
    """The resources of `write_specs`, from our modules, as someone would write them by hand."""
    root = folder / project
    shutil.copytree(ROOT / "terraform", root / "modules")
    each = {"for_each": {f"orders{number}": "" for number in range(count)}, "project": project}
    member = ["${module.account[each.key].member}"]
    common = {
        **each,
        "labels": {"migration": "${each.key}"},
        "account_ids": {member[0]: "${module.account[each.key].unique_id}"},
    }
    modules = {
        "account": {"source": "./modules/service-account", **each, "account": "${each.key}-cdc"},
        "topic": {"source": "./modules/topic", **common, "name": "${each.key}", "publishers": member},
        "reader": {
            "source": "./modules/subscription",
            **common,
            "name": "${each.key}-reader",
            "topic_id": "${module.topic[each.key].created_id}",
            "consumers": member,
            "editors": member,
        },
    }
    (root / "main.tf.json").write_text(json.dumps({"module": modules}))
    timed(["terraform", "init"], root, env=env)
    return root


def memory_mb() -> float:
    """Of all that we started. Pages that processes share, such as the provider's code, count once."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            usage = child.memory_full_info()
            total += getattr(usage, "pss", usage.rss)
    return total / 2**20


def run(folder: Path) -> Iterator[Row]:
    with session.join(folder) as sandbox:
        env = terraform_environment(sandbox)
        baseline = timed(["terraform", "apply", "-auto-approve"], one_root(folder, "acme-theirs", 20, env), env=env)
        write_specs(folder, "acme-ours", 20)
        ours = concurrency.start(lambda: timed([PROVISIONER, "provision", "--all"], folder))
        peak = 0.0
        while not ours.done():
            time.sleep(3)
            peak = max(peak, memory_mb())
        yield faster("First `provision` of 20 migrations, against one `terraform apply`", ours.result(), baseline, 1)
        yield under("Its memory", peak / 1024, 4, "GB")

        root = one_root(folder, "acme-hundred", 100, env)
        timed(["terraform", "apply", "-auto-approve", "-parallelism=300"], root, env=env)
        write_specs(folder, "acme-hundred", 100)
        sandbox.switch(latency=0.05)
        baseline = timed(["terraform", "plan"], root, 3, env=env)
        verified = timed([PROVISIONER, "verify", "--all", "--no-probe"], folder, 3)
        work = "`verify --no-probe` of 100 migrations at 50 ms latency, against `terraform plan`"
        yield faster(work, verified, baseline, 3)
