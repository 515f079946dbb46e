"""`python -m tests.stream.dying MOMENT N ARGS…` runs provisioner, and kills it the Nth time that MOMENT comes."""

import functools
import itertools
import os
import signal
import sys

from provisioner.cli import main
from provisioner.stream.journal import Journal
from provisioner.stream.outdir import Outdir
from provisioner.stream.reader import Reader


def _tear(outdir, appends):
    for name, start, data in appends[:2]:
        descriptor = os.open(outdir.folder / name, os.O_WRONLY | os.O_CREAT)
        os.pwrite(descriptor, data[: len(data) // 2], start)


def _nothing(*_):
    pass


# The call that is never finished, and the part of it that is done.
MOMENTS = {
    "pulled": (Outdir, "store", _nothing),
    "staging": (Journal, "stage", _nothing),
    "staged": (Outdir, "_finish", _nothing),
    "torn": (Outdir, "_finish", _tear),
    "unsynced": (os, "fsync", _nothing),
    "written": (Reader, "ack", _nothing),
    "half-acked": (Reader, "ack", lambda reader, ids, ack=Reader.ack: ack(reader, ids[: len(ids) // 2])),
    "acked": (Journal, "forget", _nothing),
}


def _arm(moment, nth):
    owner, name, last_act = MOMENTS[moment]
    real, calls = getattr(owner, name), itertools.count(1)

    def call(*args):
        if next(calls) == nth:
            last_act(*args)
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*args)

    setattr(owner, name, call)


if __name__ == "__main__":
    _arm(sys.argv.pop(1), int(sys.argv.pop(1)))
    # Small pulls, so that a short file has many moments.
    Reader.pull = functools.partialmethod(Reader.pull, most=20)
    main()
