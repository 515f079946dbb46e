"""The pinned Terraform, OpenTofu and Google provider, fetched once from conda-forge into the user's cache."""

import json
import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from provisioner import folders, progress
from provisioner.errors import BadInput, CannotFinish

PROVIDER = "terraform-provider-google"
PINS = {"terraform": "1.15.5", "opentofu": "1.11.5", PROVIDER: "7.33.0"}
_FETCH_SECONDS = 600
# Terraform and OpenTofu each file the same provider under a namespace of their own.
NAMESPACES = ("registry.terraform.io", "registry.opentofu.org")
PROVIDER_SOURCES = [f"{namespace}/hashicorp/google" for namespace in NAMESPACES]


class NotBuilt(CannotFinish):
    """conda-forge has no such build for this platform."""


def cache() -> Path:
    return folders.cache_folder() / platform.machine()


def prefix(package: str, fetch: Callable[[Path], None] | None = None) -> Path:
    """Return the folder that holds a pinned package."""
    return install(package, PINS[package], cache(), fetch)


def install(package: str, version: str, parent: Path, fetch: Callable[[Path], None] | None = None) -> Path:
    """Return the package's folder in `parent`, fetching it if need be. It appears by one rename, so it is whole."""
    folder = parent / f"{package}-{version}"
    if folder.exists():
        return folder
    import filelock

    parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(parent / f"{package}.lock"):
        if not folder.exists():
            progress.say(f"Fetching {package} {version} (once)")
            staging = parent / f"{package}.partial"
            shutil.rmtree(staging, ignore_errors=True)
            if fetch:
                fetch(staging)
            else:
                _from_conda(package, version, staging)
            (staging / "prefix").rename(folder)
            shutil.rmtree(staging)
    return folder


def _from_conda(package: str, version: str, staging: Path) -> None:
    import asyncio

    import rattler
    from rattler.exceptions import SolverError

    name = f"{package} {version}"
    channel = os.environ.get("PROVISIONER_CONDA_CHANNEL", "conda-forge")

    async def fetch() -> None:
        records = await rattler.solve(
            [channel],
            [f"{package}=={version}"],
            gateway=rattler.Gateway(cache_dir=cache() / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            staging / "prefix",
            cache_dir=staging / "download",
            # Some programs have their folder written into them, and it must be the one after the rename.
            alternative_target_prefix=staging.with_name(f"{package}-{version}"),
            show_progress=False,
        )

    try:
        asyncio.run(asyncio.wait_for(fetch(), _FETCH_SECONDS))
    except SolverError as error:
        raise NotBuilt(f"{channel} has no {name} for this platform. Use your own with --terraform PATH.") from error
    except Exception as error:  # rattler's errors share no base class.
        cause = str(error).partition("\n")[0] or "timed out"
        raise CannotFinish(
            f"Could not fetch {name} from {channel}: {cause}\n"
            "Check the network, set PROVISIONER_CONDA_CHANNEL to a mirror, or use your own with --terraform PATH."
        ) from error


def _provider_by_terraform(program: Path, staging: Path) -> None:
    """Have Terraform download the provider. Its download folder works as a mirror, so later runs stay offline."""
    (staging / "prefix").mkdir(parents=True, exist_ok=True)
    wanted = {"google": {"source": "hashicorp/google", "version": PINS[PROVIDER]}}
    (staging / "main.tf.json").write_text(json.dumps({"terraform": {"required_providers": wanted}}))
    variables = {**os.environ, "CHECKPOINT_DISABLE": "1", "TF_DATA_DIR": "data"}
    done = subprocess.run([program, "init", "-no-color"], cwd=staging, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise CannotFinish(f"{program.name} could not fetch the Google provider: {done.stderr.strip()}")
    shutil.copytree(staging / "data" / "providers", staging / "prefix" / "plugins")


def terraform(own: str | None = None) -> Path:
    """Return the user's own Terraform or OpenTofu where one is named, or else the pinned Terraform."""
    if own is None:
        return prefix("terraform") / "bin" / "terraform"
    found = shutil.which(own)
    if found is None:
        raise BadInput(f"--terraform {own}: no such program. Give its path, or leave the flag out for the pinned one.")
    return Path(found).absolute()


def opentofu() -> Path:
    return prefix("opentofu") / "bin" / "tofu"


def provider() -> Path:
    """Return the pinned provider's program. `environment` must have fetched it first."""
    mirror = prefix(PROVIDER) / "plugins" / NAMESPACES[0]
    return next(path for path in mirror.rglob(f"{PROVIDER}*") if path.is_file())


def environment(own: str | None = None) -> dict[str, str]:
    """Return the variables that put Terraform on PATH and make it, or OpenTofu, use the pinned provider offline."""
    program = terraform(own)

    def fetch(staging: Path) -> None:
        try:
            _from_conda(PROVIDER, PINS[PROVIDER], staging)
        except CannotFinish as error:
            if own is None and not isinstance(error, NotBuilt):
                raise
            _provider_by_terraform(program, staging)
        mirror = staging / "prefix" / "plugins"
        (fetched,) = mirror.iterdir()
        for namespace in {*NAMESPACES} - {fetched.name}:
            shutil.copytree(fetched, mirror / namespace, copy_function=os.link)

    return {
        "PATH": os.pathsep.join([str(program.parent), os.environ.get("PATH", os.defpath)]),
        "CHECKPOINT_DISABLE": "1",
        "TF_CLI_CONFIG_FILE": str(_mirror_settings(prefix(PROVIDER, fetch))),
    }


def _mirror_settings(provider: Path) -> Path:
    settings = provider / "both-engines.tfrc"
    quoted = json.dumps(str(provider / "plugins"), ensure_ascii=False)
    # State that one engine wrote names the provider under its own namespace, which the other must then find too.
    sources = json.dumps(PROVIDER_SOURCES)
    text = (
        "provider_installation {\n"
        f"  filesystem_mirror {{\n    path    = {quoted}\n    include = {sources}\n  }}\n"
        f"  direct {{\n    exclude = {sources}\n  }}\n}}\n"
    )
    # The file holds an absolute path, which goes stale when a CI cache is restored to another folder.
    if not settings.exists() or settings.read_text(encoding="utf-8") != text:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=provider, delete=False) as partial:
            partial.write(text)
        Path(partial.name).chmod(0o644)
        Path(partial.name).replace(settings)
    return settings
