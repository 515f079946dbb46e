"""Serves one folder's sandbox until its last client has left. `session.join` starts it."""

import gc
import os
import resource
import sqlite3
import sys
import threading
from contextlib import suppress
from pathlib import Path

from provisioner.sandbox.home import Home
from provisioner.sandbox.server import store
from provisioner.sandbox.server.cloud import SandboxCloud
from provisioner.sandbox.server.http_port import Ports


def main(folder: str, server_lock: str) -> None:
    os.umask(0o077)
    # A fleet opens more connections than the usual soft limit of 256 or 1,024 allows.
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (10_000 if most == resource.RLIM_INFINITY else most, most))
    # A long backlog is millions of live objects, which frequent collections would walk again and again.
    gc.set_threshold(100_000)
    home = Home(Path(folder))
    try:
        cloud = SandboxCloud(store.connect(home.database))
    except sqlite3.DatabaseError as error:
        sys.exit(f"cannot read {home.database}: {error}. `provisioner sandbox reset` starts afresh.")
    threading.Thread(target=cloud.keep_time, daemon=True).start()
    home.announce({**Ports(cloud).addresses, "secret": cloud.secret, "pid": str(os.getpid())})
    with home.deserted(), cloud.lock:
        with cloud.transaction():
            cloud.broker.sweep()
        cloud.db.close()
        # Before `users` is let go, so that a client who waits for it finds no server and starts one.
        os.close(int(server_lock))
        os._exit(0)


main(*sys.argv[1:])
