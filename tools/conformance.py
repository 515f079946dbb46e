"""Runs Google's own system tests for its Pub/Sub client, unchanged, on the sandbox. Arguments go to pytest."""

import base64
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from provisioner.engine import toolchain
from provisioner.sandbox import session

PROJECT = "conformance"
ROLES = ("subscriber", "publisher", "viewer", "editor")
# What the tests import beyond our own development packages.
EXTRAS = ("flaky==3.8.1", "google-cloud-testutils==1.7.0")


def fetch() -> Path:
    """The tests of the installed client's release, and the packages that they need, from the user's cache."""
    release = version("google-cloud-pubsub")
    folder = toolchain.cache() / f"conformance-{release}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            staged = Path(temporary, "staged")
            pip("install", "--target", staged / "packages", *EXTRAS)
            pip("download", "--no-binary=google-cloud-pubsub", "--dest", temporary, f"google-cloud-pubsub=={release}")
            with tarfile.open(next(Path(temporary).glob("*.tar.gz"))) as archive:
                member = next(name for name in archive.getnames() if name.endswith("/tests/system.py"))
                source = archive.extractfile(member)
                assert source is not None
                (staged / "system.py").write_bytes(source.read())
            staged.rename(folder)
    return folder


def pip(command: str, *arguments: object) -> None:
    line = [sys.executable, "-m", "pip", command, "--quiet", "--disable-pip-version-check", "--no-deps"]
    if subprocess.run([*line, *map(str, arguments)]).returncode:
        sys.exit("Could not fetch Google's tests. Check the network and pip's settings.")


def write_role_keys(sandbox: session.Session) -> list[str]:
    """An account for each role that the tests try, with its key where they look for it. Returns the members."""
    project = f"cloudresourcemanager/v1/projects/{PROJECT}"
    policy, members = sandbox.request("POST", f"{project}:getIamPolicy"), []
    for role in ROLES:
        account = sandbox.request("POST", f"iam/v1/projects/{PROJECT}/serviceAccounts", {"accountId": f"only-{role}"})
        key = sandbox.request("POST", f"iam/v1/{account['name']}/keys")
        (sandbox.folder / f"pubsub-{role}-service-account.json").write_bytes(base64.b64decode(key["privateKeyData"]))
        members.append(f"serviceAccount:{account['email']}")
        policy["bindings"].append({"role": f"roles/pubsub.{role}", "members": members[-1:]})
    sandbox.request("POST", f"{project}:setIamPolicy", {"policy": policy})
    return members


def summarize(report: Path) -> None:
    cases = list(ElementTree.parse(report).iter("testcase"))
    others: Counter[str] = Counter()
    for case in cases:
        if outcome := [child for child in case if child.tag in ("failure", "error", "skipped")]:
            name, reason = case.attrib["name"].partition("[")[0], outcome[0].get("message", "").partition("\n")[0]
            others[f"{outcome[0].tag}: {name}: {reason}"] += 1
    print(f"\n{len(cases) - others.total()} of {len(cases)} cases passed.")
    for line, count in others.items():
        print(f"{count} {line}")


def main() -> int:
    suite = fetch()
    with tempfile.TemporaryDirectory() as temporary, session.join(Path(temporary)) as sandbox:
        folder = Path(temporary)
        shutil.copy(suite / "system.py", folder)
        shutil.copy(Path(__file__).with_name("conformance_conftest.py"), folder / "conftest.py")
        members = write_role_keys(sandbox)
        environment = sandbox.environment() | {
            "GOOGLE_CLOUD_PROJECT": PROJECT,
            "KOKORO_GFILE_DIR": str(sandbox.folder),
            "PYTHONPATH": str(suite / "packages"),
            "SANDBOX_GRPC": sandbox.grpc_address,
            "SANDBOX_REST": sandbox.http_url,
        }
        # With this set the clients drop their credentials, and the role tests would prove nothing.
        del environment["PUBSUB_EMULATOR_HOST"]
        command = [sys.executable, "-m", "pytest", "system.py", "-q", "--no-flaky-report", "--junitxml=report.xml"]
        code = subprocess.run([*command, *sys.argv[1:]], cwd=folder, env=environment).returncode
        if (folder / "report.xml").exists():
            summarize(folder / "report.xml")
        callers = Counter(call["member"] for call in sandbox.calls(PROJECT))
        counts = (f"{role} {callers[member]}" for role, member in zip(ROLES, members, strict=True))
        print(f"Calls made with one role alone: {', '.join(counts)}.")
    return code


if __name__ == "__main__":
    sys.exit(main())
