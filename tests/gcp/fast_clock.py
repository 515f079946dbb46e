"""Runs the command on the sandbox's clock. A long sleep moves that clock on, and takes no real time."""

import time
from pathlib import Path

from provisioner import cli
from provisioner.sandbox import session

PROJECT = "acme-prod"
real_time, real_monotonic, real_sleep = time.time, time.monotonic, time.sleep


def sleep(seconds):
    global ahead
    if seconds < 5:
        real_sleep(seconds)
        return
    sandbox.advance(PROJECT, seconds)
    ahead += seconds


with session.join(Path.cwd()) as sandbox:
    ahead = sandbox.now(PROJECT) - real_time()
    time.time = lambda: real_time() + ahead
    time.monotonic = lambda: real_monotonic() + ahead
    time.sleep = sleep
    cli.main()
