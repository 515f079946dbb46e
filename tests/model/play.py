"""Plays steps on a copy of a provisioned folder. To cut a failing seed down: python -m tests.model.play KIND SEED"""

import shutil
import sys
import tempfile
from pathlib import Path

from provisioner.sandbox import session
from tests.model import sequences, steps
from tests.model.world import SPECS, World
from tests.support import PROVISIONER, Cli

ALL = tuple(SPECS)
KINDS = {
    "troubled": lambda seed: sequences.troubled(seed, ALL, troubles=4),
    "harmless": lambda seed: sequences.harmless(seed, ALL[seed % len(ALL)], acts=5),
}


def provision(folder, names):
    with session.join(folder) as sandbox:
        World(sandbox, [PROVISIONER], names)
        Cli(folder)("provision", "--all", code=0)
    return folder


def play(start, names, sequence, program=(PROVISIONER,)):
    """Return what went wrong, with the commands that led to it, or nothing if the invariants held."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(start, Path(temporary, "work"), symlinks=True)
        with session.join(folder) as sandbox:
            world = World(sandbox, program, names)
            for name in names:
                world.meet_consumers(name)
            try:
                for step in sequence:
                    world.log.append(f"# {step}")
                    getattr(steps, step[0])(world, *step[1:])
                    # A person takes a while. Monitoring samples once a minute, and cannot see what is quicker.
                    steps.wait(world, 0.05)
            except AssertionError as error:
                return "\n".join([*world.log, str(error)])
    return ""


def shortest(start, names, sequence):
    """Leave out each step that the failure does not need."""
    for index in reversed(range(len(sequence))):
        shorter = sequence[:index] + sequence[index + 1 :]
        if play(start, names, shorter):
            sequence = shorter
    return sequence


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as base:
        provision(Path(base), ALL)
        needed = shortest(base, ALL, KINDS[sys.argv[1]](int(sys.argv[2])))
        print(play(base, ALL, needed) or "That seed passes.")
