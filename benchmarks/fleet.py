"""Many migrations, against the same resources in one Terraform root, with 50 ms of latency."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, ROOT, Row, faster, timed, under
from benchmarks.provision import LATENCY, by_hand, terraform_environment, with_memory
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


def run(folder: Path, size: int = 20) -> Iterator[Row]:
    with session.join(folder) as sandbox:
        sandbox.switch(latency=LATENCY)
        env, command = terraform_environment(sandbox), [PROVISIONER, "provision", "--all"]
        root = one_root(folder, "acme-theirs", size, env)
        write_specs(folder, "acme-ours", size)
        first, memory = with_memory(command, folder)
        yield faster(f"First `provision`, {size} migrations, against one root", first, by_hand(sandbox, root), 2)
        yield under("Its memory", memory, 1.5, "GB")
        unchanged = timed(command, folder, 3)
        yield faster(
            f"Unchanged `provision`, {size} migrations, against one root", unchanged, by_hand(sandbox, root, 3), 10
        )

        root = one_root(folder, "acme-many", 5 * size, env)
        timed(["terraform", "apply", "-auto-approve", "-parallelism=300"], root, env=env)
        write_specs(folder, "acme-many", 5 * size)
        baseline = timed(["terraform", "plan"], root, 3, env=env)
        verified = timed([PROVISIONER, "verify", "--all", "--no-probe"], folder, 3)
        yield faster(f"`verify --no-probe`, {5 * size} migrations, against `terraform plan`", verified, baseline, 3)
