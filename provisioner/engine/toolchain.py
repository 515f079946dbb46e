"""The pinned Terraform, OpenTofu and Google provider, fetched once from conda-forge into the user's cache."""

import json
import os
import platform
import shutil
from pathlib import Path

import platformdirs

from provisioner import progress
from provisioner.errors import BadInput, CannotFinish

PROVIDER = "terraform-provider-google"
PINS = {"terraform": "1.15.5", "opentofu": "1.11.5", PROVIDER: "7.33.0", "actionlint": "1.7.12"}
_FETCH_SECONDS = 600


class NotBuilt(CannotFinish):
    """conda-forge has no such build for this platform."""


def cache() -> Path:
    folder = os.environ.get("PROVISIONER_CACHE") or platformdirs.user_cache_dir("pubsub-provisioner")
    return Path(folder).absolute() / platform.machine()


def prefix(package: str) -> Path:
    """The folder that holds a pinned package. It appears by one rename, so it is whole or absent."""
    folder = cache() / f"{package}-{PINS[package]}"
    if not folder.exists():
        import filelock

        cache().mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache() / f"{package}.lock"):
            if not folder.exists():
                _fetch(package, folder)
    return folder


def _fetch(package: str, folder: Path) -> None:
    import asyncio

    import rattler
    from rattler.exceptions import SolverError

    name = f"{package} {PINS[package]}"
    channel = os.environ.get("PROVISIONER_CONDA_CHANNEL", "conda-forge")
    staging = cache() / f"{package}.partial"
    shutil.rmtree(staging, ignore_errors=True)

    async def fetch() -> None:
        records = await rattler.solve(
            [channel],
            [f"{package}=={PINS[package]}"],
            gateway=rattler.Gateway(cache_dir=cache() / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, staging / "prefix", cache_dir=staging / "download", show_progress=False)

    progress.say(f"Fetching {name} (once)")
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
    (staging / "prefix").rename(folder)
    shutil.rmtree(staging)


def terraform(own: str | None = None) -> Path:
    """The user's own Terraform or OpenTofu where one is named, or else the pinned Terraform."""
    if own is None:
        return prefix("terraform") / "bin" / "terraform"
    found = shutil.which(own)
    if found is None:
        raise BadInput(f"--terraform {own}: no such program. Give its path, or leave the flag out for the pinned one.")
    return Path(found).absolute()


def opentofu() -> Path:
    return prefix("opentofu") / "bin" / "tofu"


def environment(own: str | None = None) -> dict[str, str]:
    """Variables that put Terraform on PATH and make it, or OpenTofu, use the pinned provider offline."""
    variables = {
        "PATH": os.pathsep.join([str(terraform(own).parent), os.environ.get("PATH", os.defpath)]),
        "CHECKPOINT_DISABLE": "1",
    }
    try:
        variables["TF_CLI_CONFIG_FILE"] = str(_mirror_settings(prefix(PROVIDER)))
    except CannotFinish as error:
        # Terraform can fetch the provider itself: the root pins its version.
        if own is None and not isinstance(error, NotBuilt):
            raise
    return variables


def _mirror_settings(provider: Path) -> Path:
    mirror = provider / "plugins"
    settings = provider / "mirror.tfrc"
    quoted = json.dumps(str(mirror), ensure_ascii=False)
    text = (
        "provider_installation {\n"
        f'  filesystem_mirror {{\n    path    = {quoted}\n    include = ["hashicorp/google"]\n  }}\n'
        '  direct {\n    exclude = ["hashicorp/google"]\n  }\n}\n'
    )
    # Compared, not merely looked for: a CI cache may be restored under another path.
    if not settings.exists() or settings.read_text(encoding="utf-8") != text:
        import filelock

        with filelock.FileLock(cache() / f"{PROVIDER}.lock"):
            # OpenTofu looks for the same provider under its own namespace.
            alias = mirror / "registry.opentofu.org"
            if not alias.exists():
                shutil.copytree(next(mirror.iterdir()), alias, copy_function=os.link)
            partial = settings.with_suffix(".partial")
            partial.write_text(text, encoding="utf-8")
            partial.replace(settings)
    return settings
