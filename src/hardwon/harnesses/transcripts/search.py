"""Find transcripts: a project's own, or those among given files and folders."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import FormatError, Missing
from hardwon.harnesses.registry import get_profile
from hardwon.harnesses.transcripts.reader import Transcript
from hardwon.harnesses.transcripts.storage import FORMATS, is_there, transcripts_in


class Found(NamedTuple):
    """The transcripts, and each file that might be one but cannot be read, with the reason."""

    transcripts: list[Transcript]
    skipped: list[tuple[Path, str]]


def transcripts_at(paths: Iterable[Path]) -> Found:
    """Return the transcripts among some files, and anywhere below some folders."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            files += [*path.rglob("*.jsonl"), *path.rglob("*.jsonl.zst")]
            files += [
                file
                for each in FORMATS
                if each.database
                for file in path.rglob(f"{each.harness}*.db")
            ]
        elif is_there(path):
            files.append(path)
        else:
            raise Missing(f"There is no file or folder at {path}.")
    return _opened(files)


def transcripts_of(top: Path, git: Path | None, environ: Mapping[str, str]) -> Found:
    """Return the transcripts of conversations in a project, its sub-folders and its worktrees.

    `top` is the project's top folder, and `git` the git folder that its worktrees share.
    """
    folders = [top, *worktrees(git)] if git else [top]
    found = _opened(
        path
        for each in FORMATS
        for path in each.candidates(folders, get_profile(each.harness).home(environ), environ)
    )
    own = [each for each in found.transcripts if _is_within(each.folder, folders)]
    return found._replace(transcripts=own)


def worktrees(git: Path) -> list[Path]:
    """Return the folders that share a git folder."""
    links = [
        (link.parent / os.fsdecode(link.read_bytes()).strip()).resolve()
        for link in git.glob("worktrees/*/gitdir")
    ]
    return [each.parent for each in (git, *links) if each.name == ".git"]


def _is_within(folder: str, folders: Sequence[Path]) -> bool:
    if not os.path.isabs(folder) or "\0" in folder:
        return False
    return any(map(Path(os.path.realpath(folder)).is_relative_to, folders))


def _opened(files: Iterable[Path]) -> Found:
    found = Found([], [])
    for path in sorted({Path(os.path.realpath(file)) for file in files}):
        try:
            found.transcripts.extend(map(Transcript, transcripts_in(path)))
        except FormatError as error:
            found.skipped.append((path, str(error)))
        except OSError as error:
            found.skipped.append((path, f"{error.strerror}."))
    return found
