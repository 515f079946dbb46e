"""Runs a command with its output on stderr, and prints its exit code, seconds and peak memory.

A process inherits the peak memory of the one that starts it, so that must be a small one.
"""

import os
import sys
import time

start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(pid, 0)
peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, peak_mb)
