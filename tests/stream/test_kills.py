import os
import random
import signal
import subprocess
import sys
import time

import pytest

from tests.stream.dying import MOMENTS
from tests.stream.stage import by_file, changes, files_in
from tests.support import PROVISIONER, ROOT

SHORT_LEASES = "subscriptions: {reader: {ack_deadline: 10s}}"
READ = ["read", "orders", "--outdir", "out"]


def die(moment, nth):
    command = [sys.executable, "-m", "tests.stream.dying", moment, str(nth), *READ, "--idle", "0"]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


def finish(stage, records):
    """The leases of the last killed run are still held, and --idle is far shorter than they are."""
    assert "did not finish" in stage.read().stderr
    assert files_in(stage.out) == by_file(records)
    assert stage.unacked() == 0


def test_kills_at_each_step_lose_and_double_nothing(make):
    stage = make(SHORT_LEASES)
    records = changes(900, tables=5)
    stage.publish(records, "--batch-size", 3)
    for moment in ("torn", "half-acked", "acked", "written", "pulled"):
        stage.sandbox.expire_leases(stage.project)
        die(moment, 2)
    finish(stage, records)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(5))
def test_seeded_kills_at_chosen_steps(make, seed):
    chance = random.Random(seed)
    stage = make(SHORT_LEASES)
    records = changes(5000, tables=chance.randint(1, 9), pad=40)
    stage.publish(records, "--batch-size", chance.randint(1, 5))
    for moment in chance.sample(sorted(MOMENTS), len(MOMENTS)):
        stage.sandbox.expire_leases(stage.project)
        die(moment, chance.randint(1, 5))
    finish(stage, records)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(3))
def test_seeded_kills_from_outside(make, seed):
    chance = random.Random(seed)
    stage = make(SHORT_LEASES)
    records = changes(150_000, tables=20, pad=200)
    stage.publish(records, "--batch-size", 2)
    for _ in range(8):
        stage.sandbox.expire_leases(stage.project)
        backlog = stage.unacked()
        assert backlog, "the file is too short for this many kills"
        with subprocess.Popen([PROVISIONER, *READ], stderr=subprocess.DEVNULL) as process:
            while stage.unacked() == backlog and process.poll() is None:
                time.sleep(0.01)
            time.sleep(chance.uniform(0, 0.15))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    finish(stage, records)
