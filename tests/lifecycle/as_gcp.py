"""The command, with the `gcp` target's addresses and credentials swapped for the sandbox's."""

import dataclasses
from pathlib import Path

from provisioner import cli, target
from provisioner.sandbox import session

with session.join(Path.cwd()) as joined:
    stand_in = dataclasses.replace(target.sandbox_target(joined), name="gcp", rehearsal=False, stand_in=lambda _: None)
    target._gcp = lambda: stand_in
    cli.main()
