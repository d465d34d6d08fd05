"""Lists the files that a change touches, so that CI can pass over checks whose inputs are as they were.

The change is the working tree against a base: the commit that TENON_BASE names; else where this branch left its
upstream; else, as on a branch that was pushed to, what HEAD had four hours before its last commit. With
TENON_BASE=none, or without that much history, every file counts as touched.
"""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RECENT_SECONDS = 4 * 60 * 60


def git(*arguments: str, check: bool = False) -> str:
    return subprocess.run(
        ["git", *arguments],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=None if check else subprocess.DEVNULL,
        text=True,
        check=check,
    ).stdout.strip()


def base() -> str | None:
    if named := os.environ.get("TENON_BASE"):
        return None if named == "none" else named
    head = git("rev-parse", "--verify", "--quiet", "HEAD")
    if not head:
        return None
    fork = git("merge-base", "HEAD", "@{upstream}")
    if fork and fork != head:
        return fork
    before = int(git("log", "-1", "--format=%ct")) - RECENT_SECONDS
    return git("rev-list", "-1", "--first-parent", f"--before=@{before}", "HEAD") or None


def touched() -> set[str] | None:
    """Paths from the repository's root, or None for every file."""
    commit = base()
    if commit is None:
        return None
    changed = git("diff", "--name-only", "--no-renames", commit, "--", check=True).splitlines()
    return {*changed, *git("ls-files", "--others", "--exclude-standard", check=True).splitlines()}


if __name__ == "__main__":
    files = touched()
    print("*" if files is None else "\n".join(sorted(files)))
