"""Finds the two folders that commands write to, and the root of a git repository."""

import errno
import os
from pathlib import Path

CACHE_VARIABLE = "PROVISIONER_CACHE"
WORK_VARIABLE = "PROVISIONER_WORK_FOLDER"
_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)


def work_folder() -> Path:
    """Return the folder that holds `.provisioner/`, with the local state and the sandbox."""
    return Path(os.environ.get(WORK_VARIABLE) or ".").absolute()


def cache_folder() -> Path:
    """Return the folder that holds the downloaded Terraform and provider."""
    import platformdirs

    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("pubsub-provisioner")).absolute()


def git_root(start: Path) -> Path | None:
    """Return the root of the git repository that holds this folder, if one does."""
    for folder in (start, *start.parents):
        if (folder / ".git").exists():
            return folder
    return None


def explain(error: OSError) -> str:
    """Describe a failed file operation. If one of our folders is read-only, name the variable that moves it."""
    if not error.filename:
        return f"{error}."
    problem = f"{error.filename}: {error.strerror}."
    if error.errno not in _READ_ONLY:
        return problem
    path = Path(error.filename).absolute()
    if _leads_to(path, work_folder() / ".provisioner"):
        return f"{problem} Local state and the sandbox are kept there. Set {WORK_VARIABLE} to a writable folder."
    if _leads_to(path, cache_folder()):
        return f"{problem} Terraform is downloaded there. Set {CACHE_VARIABLE} to a writable folder."
    return problem


def _leads_to(path: Path, folder: Path) -> bool:
    """Making a folder can fail at one of its parents, so those count as well as what is inside it."""
    return path.is_relative_to(folder) or (folder.is_relative_to(path) and not path.exists())
