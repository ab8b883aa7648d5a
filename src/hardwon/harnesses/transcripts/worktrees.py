"""Place a command in the worktree that it ran in, where a transcript keeps to its first folder."""

import os

from hardwon.git.working_copy import other_worktree
from hardwon.harnesses.transcripts.events import Event
from hardwon.notes.matching import folders_entered


def placed(call: Event, working_folder: str = "") -> Event:
    """Return a call, with the folder of another worktree if it was a command that went there."""
    first = call.context.folder
    if call.action != "shell" or not os.path.isabs(first):
        return call
    # Most commands stay where they are, and need not be parsed.
    moves = any(word in call.text for word in ("cd ", "pushd ", "-C "))
    for each in reversed(["", *(folders_entered(call.text) if moves else ())]):
        folder = os.path.join(working_folder, each)
        if folder and (top := other_worktree(first, os.path.join(first, folder))):
            return call._replace(context=call.context._replace(folder=top, branch=""))
    return call
