import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import requests

from provisioner.errors import CannotFinish, Refused
from provisioner.sandbox import session
from tests.sandbox.project import BOTH_FLAGS, STRANGER, Project, refused, texts
from tests.support import until

HOLD = """
import pathlib, sys
from provisioner.sandbox import session
with session.join(pathlib.Path(sys.argv[1])) as joined:
    print(joined.pid, flush=True)
    sys.stdin.read()
"""


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    return True


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until(lambda: is_gone(pid))


def test_one_server_is_shared_and_ends_after_the_last_client(tmp_path):
    with session.join(tmp_path) as first:
        with session.join(tmp_path) as second:
            assert second.pid == first.pid
        Project(first).stream()
        assert os.getsid(first.pid) != os.getsid(0)
        assert {link.laddr.ip.removeprefix("::ffff:") for link in psutil.Process(first.pid).net_connections()} == {
            "127.0.0.1"
        }
    until(lambda: is_gone(first.pid))
    assert (tmp_path / ".provisioner" / ".gitignore").read_text() == "*\n"


def test_clients_that_come_and_go_at_once_always_find_a_server(tmp_path):
    def visit(number):
        with session.join(tmp_path) as joined:
            joined.request("PUT", f"v1/projects/acme-prod/topics/t-{number}", {})
            return joined.pid

    with ThreadPoolExecutor(3) as pool:
        pids = set(pool.map(visit, range(30)))
    with session.join(tmp_path) as joined:
        assert len(joined.request("GET", "v1/projects/acme-prod/topics")["topics"]) == 30
    until(lambda: all(map(is_gone, pids)))


def test_a_killed_client_leaves_no_server(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as client:
        pid = int(client.stdout.readline())
        client.kill()
    until(lambda: is_gone(pid))


def test_what_was_answered_survives_a_kill_of_the_server(tmp_path):
    with session.join(tmp_path) as first:
        project = Project(first)
        project.stream(**BOTH_FLAGS, ackDeadlineSeconds=600)
        project.publish("1", "2", "3", key="a")
        acked, leased = project.pull(2)
        project.ack([acked])
        kill(first.pid)
        with pytest.raises(CannotFinish, match="stopped answering"):
            project.pull()
        with session.join(tmp_path) as project.sandbox:
            assert project.pull() == []
            project.ack([leased])
            assert texts(project.pull()) == ["3"]


def test_reset_refuses_while_in_use_and_then_clears_terraform_state_too(tmp_path):
    states = [tmp_path / ".provisioner" / "state" / target for target in ("sandbox", "gcp")]
    for state in states:
        state.mkdir(parents=True)
    with session.join(tmp_path) as joined:
        project = Project(joined)
        project.stream()
        with pytest.raises(Refused, match="in use"):
            session.reset(tmp_path)
        assert states[0].exists()
    session.reset(tmp_path)
    assert [state.exists() for state in states] == [False, True]
    with session.join(tmp_path) as project.sandbox, refused("NOT_FOUND"):
        project.call("GET", project.topic)


def write_database(folder, script):
    path = folder / ".provisioner" / "sandbox" / "state.sqlite"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_a_file_of_format_1_opens(tmp_path):
    write_database(tmp_path, Path(__file__).with_name("format-1.sql").read_text())
    with session.join(tmp_path) as joined:
        project = Project(joined, "acme-prod")
        assert project.call("GET", project.subscription)["enableMessageOrdering"]
        assert project.policy(project.topic)["bindings"] == [{"role": "roles/pubsub.publisher", "members": [STRANGER]}]
        assert texts(project.pull()) == ["2", "3"]


def test_a_file_of_a_later_format_is_refused_with_the_way_out(tmp_path):
    write_database(tmp_path, "PRAGMA user_version = 999")
    with pytest.raises(CannotFinish, match=r"later release.*sandbox reset"), session.join(tmp_path):
        pass


def test_the_environment_holds_no_way_to_the_users_credentials(shared_sandbox, monkeypatch):
    leaks = ["GOOGLE_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT", "ALL_PROXY"]
    leaks += ["GOOGLE_SQL_CUSTOM_ENDPOINT", "GCLOUD_KEYFILE_JSON", "grpc_proxy", "https_proxy", "CLOUDSDK_CONFIG"]
    for name in leaks:
        monkeypatch.setenv(name, "the user's")
    environment = shared_sandbox.environment()
    assert "the user's" not in environment.values()
    assert environment["PATH"] == os.environ["PATH"]


def test_as_proxy_and_metadata_server_it_refuses(shared_sandbox):
    url = shared_sandbox.http_url
    with pytest.raises(requests.exceptions.ProxyError, match="403"):
        requests.get("https://elsewhere.invalid/", proxies={"https": url})
    assert requests.get("http://elsewhere.invalid/", proxies={"http": url}).status_code == 403
    assert requests.get(f"{url}/computeMetadata/v1/", headers={"Metadata-Flavor": "Google"}).status_code == 403


def test_joining_imports_nothing_heavy():
    script = "import sys, provisioner.sandbox.session; sys.exit(any(m in sys.modules for m in ('grpc', 'google.auth')))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_subfolder_says_that_it_has_its_own_sandbox(tmp_path, capsys):
    with session.join(tmp_path), session.join(tmp_path / "migrations"):
        assert capsys.readouterr().err.count(f"To use the one in {tmp_path},") == 1
