"""An episode: one stretch of a conversation that something could be learned from."""

import hashlib
from typing import Literal, NamedTuple

from hardwon.harnesses.transcripts.events import Context, Event
from hardwon.reflection.excerpts import Part, render
from hardwon.reflection.signatures import Signature

_UNIQUE_LENGTH = 20


class Episode(NamedTuple):
    """A `failure` and the calls up to the one that worked, or a `correction` and what followed.

    Nothing in it is scrubbed: pass its text through the guard before it is shown, saved or sent.

    `id` stays the same when the conversation grows or is forked. `calls` and `seconds` are what
    was spent before the call that worked. `fix` says what worked, and is empty if nothing was seen
    to. A `routine` failure is a test or linter objecting to code, which was then edited. An episode
    is not `settled` if the transcript ends inside it, so that more of it may yet be written.
    """

    id: str
    kind: Literal["failure", "correction"]
    context: Context
    time: float
    parts: tuple[Part, ...]
    calls: int = 0
    seconds: float = 0
    signature: Signature | None = None
    command: str = ""
    fix: str = ""
    routine: bool = False
    settled: bool = True

    @property
    def conversation(self) -> str:
        return self.context.conversation

    @property
    def branch(self) -> str:
        return self.context.branch

    @property
    def is_slip(self) -> bool:
        """Whether it broke a rule of a linter or of a harness's tool, which the error states."""
        return self.signature is not None and (
            self.signature.is_lint or self.signature.category == "tool"
        )

    @property
    def text(self) -> str:
        """The excerpt, each line of which starts `person:`, `agent:`, `call:` or `output:`."""
        return render(self.parts)


def episode_id(kind: str, first: Event) -> str:
    """Return the id of the episode that an event starts."""
    name = f"{kind} {first.context.harness} {first.id}"
    # Some model servers number their calls from 0 in every reply.
    if len(first.id) < _UNIQUE_LENGTH:
        name += f" {first.time} {first.text}"
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
