import contextlib
import json
import signal

import psutil
import pytest

from tests.lifecycle.stage import ACCOUNT, NO_CHANGES, PROJECT
from tests.support import until_or_exit


def called(stage, method, times=1):
    return lambda: sum(call["method"] == method for call in stage.calls()) >= times


def running(process, command):
    def condition():
        with contextlib.suppress(psutil.Error):
            return any(child.cmdline()[1:2] == [command] for child in psutil.Process(process.pid).children())

    return condition


def assert_whole(stage):
    # A probe's twin that was killed stays until its deadline.
    assert "orders" in stage.names("topics") and "orders-reader" in stage.names("subscriptions")
    assert stage.accounts() == [ACCOUNT]
    assert stage.judged("plan", "orders", code=0).json["changes"] == NO_CHANGES


def test_ctrl_c_saves_the_state_and_two_runs_then_take_turns(stage):
    stage.write()
    process = stage.start("provision", "orders")
    assert until_or_exit(process, called(stage, "CreateServiceAccount"))
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    output = process.communicate()[0]
    assert (process.returncode, "Traceback" in output) == (3, False), output
    assert children
    assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]

    with stage.job():
        runs = [stage.start("provision", "orders", "--format", "json") for _ in range(2)]
        for run in runs:
            assert "Waiting for another run" in run.stdout.readline()
    outputs = [run.stdout.read() for run in runs]
    assert [run.wait() for run in runs] == [0, 0], outputs
    assert NO_CHANGES in [json.loads(output[output.index("{\n") :])["changes"] for output in outputs]


def kill_and_recover(stage, moment, terraform_too):
    stage.write()
    process = stage.start("provision", "orders")
    kind, *what = moment
    reached = called(stage, *what) if kind == "call" else running(process, *what)
    assert until_or_exit(process, reached), process.communicate()[0]
    children = psutil.Process(process.pid).children(recursive=True) if terraform_too else []
    for victim in [process, *children]:
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.kill()
    process.communicate()
    again = stage("provision", "orders")
    if terraform_too and again.code:
        assert (again.code, "provisioner adopt orders" in again.stdout) == (1, True), again.output
        again = stage("adopt", "orders")
    assert again.code == 0, again.output
    assert_whole(stage)


MOMENTS = [
    *(("process", command) for command in ("init", "plan", "show", "apply")),
    *(("call", method) for method in ("CreateServiceAccount", "CreateTopic", "CreateSubscription")),
    *(("call", "SetIamPolicy", times) for times in (1, 2, 4)),
    *(("call", method) for method in ("GenerateAccessToken", "Publish")),
]


@pytest.mark.soak
@pytest.mark.parametrize("terraform_too", [False, True])
@pytest.mark.parametrize("moment", MOMENTS, ids=str)
def test_after_a_kill_at_any_stage_the_next_run_finishes_or_says_how(stage, moment, terraform_too):
    stage.sandbox.switch(PROJECT, latency=0.03)
    kill_and_recover(stage, moment, terraform_too)


@pytest.mark.soak
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_fleets_shared_provider_outlasts_its_terraforms_and_then_goes(stage, sent):
    for name in ("orders", "stock"):
        stage.write(name=name)
    process = stage.start("provision", "--all")
    assert until_or_exit(process, called(stage, "CreateServiceAccount", 2))
    children = psutil.Process(process.pid).children(recursive=True)
    (provider,) = [child for child in children if child.name().startswith("terraform-provider")]
    process.send_signal(sent)
    process.communicate()

    stage("provision", "--all", code=0)
    assert not provider.is_running() or provider.status() == psutil.STATUS_ZOMBIE
