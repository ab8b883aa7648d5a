"""Follow one agent's calls, and find each failure and what then worked."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from hardwon.harnesses.transcripts.events import Event
from hardwon.reflection import commands, signatures
from hardwon.reflection.episode import Episode, episode_id
from hardwon.reflection.excerpts import MAX_PARTS, Part, call_part, error_part, part
from hardwon.reflection.signatures import Signature

# What works this many calls after the last try is no longer taken for its fix.
_PATIENCE = 20
_BRIEF_PATIENCE = 4
# With no fix, most of what followed is other work.
_UNFIXED_PARTS = 5
_MAX_CALLS = 60
AGAIN = "the same command"
EDIT = "an edit to"
_SELECTION = re.compile(r"(?: (?:-run|-k|--grep|--testNamePattern)[ =]|\.py::)(\S+)")


class Attempt(NamedTuple):
    """A call, its number among the agent's calls, and the agent's working time at its start."""

    call: Event
    number: int
    started: float


@dataclass
class _Failure:
    first: Attempt
    signature: Signature
    parts: list[Part]
    # The number of the last call that was made before the latest try's result was known.
    known_after: int
    seconds: float
    tries: int = 1
    edited: str = ""
    steps: list[Attempt] = field(default_factory=list)
    is_explained: bool = False

    @cached_property
    def is_brief(self) -> bool:
        """Whether a tool or a look failed. Those are put right at once, or not at all."""
        call = self.first.call
        return call.action != "shell" or commands.only_looks(call.text)

    def add(self, new: Part) -> None:
        if len(self.parts) < MAX_PARTS - 1 and new not in self.parts:
            self.parts.append(new)


class Failures:
    """The failures of one agent that are still open. Each method returns those that it closes."""

    def __init__(self) -> None:
        self._open: dict[str, _Failure] = {}

    def said(self, text: str, calls: int) -> None:
        """Keep the agent's first words after a failure, which often explain it."""
        for failure in self._open.values():
            if not failure.is_explained and calls - failure.known_after <= _BRIEF_PATIENCE:
                failure.is_explained = True
                failure.add(part("agent", text))

    def finished(self, attempt: Attempt, result: Event, calls: int, now: float) -> list[Episode]:
        """Take in a call's result, which came when `calls` calls had been made."""
        call, signature = attempt.call, _signature(attempt.call, result)
        closed = []
        for cause, failure in list(self._open.items()):
            patience = _BRIEF_PATIENCE if failure.is_brief else _PATIENCE
            is_late = attempt.number - failure.known_after > patience
            if is_late or attempt.number - failure.first.number > _MAX_CALLS:
                closed.append(_given_up(self._open.pop(cause)))
            elif attempt.number <= failure.known_after or (signature and signature.cause == cause):
                continue
            elif result.failed or signature:
                if not failure.is_brief and _is_step(call):
                    failure.add(call_part(call, "failed"))
            elif _is_fix(failure, call, result):
                closed.append(_fixed(self._open.pop(cause), attempt, _fix(failure, call)))
            else:
                _note_step(failure, attempt)
        if signature and (known := self._open.get(signature.cause)):
            known.tries += 1
            known.seconds += now - attempt.started
            known.known_after = calls
            known.add(call_part(call, "failed the same way"))
        elif signature:
            parts = [call_part(call, "failed"), error_part(result.text, signature)]
            failure = _Failure(attempt, signature, parts, calls, now - attempt.started)
            self._open[signature.cause] = failure
        return closed

    def end_turn(self, calls: int, *, settled: bool = True) -> list[Episode]:
        """Close all failures, as the person has spoken or the transcript has ended."""
        closed = []
        for failure in self._open.values():
            last = failure.steps[-1] if failure.steps else None
            may_be_fixed = failure.signature.category != "check" and not failure.is_brief
            # The agent did just one more thing, and was content.
            if may_be_fixed and last and last.number == calls == failure.known_after + 1:
                closed.append(_fixed(failure, last, last.call.text)._replace(settled=settled))
            else:
                closed.append(_given_up(failure)._replace(settled=settled))
        self._open.clear()
        return closed


def _signature(call: Event, result: Event) -> Signature | None:
    if call.action == "shell":
        find = signatures.signature_of if result.failed else signatures.hidden_signature_of
        return find(call.text, result.text)
    return (
        signatures.tool_signature_of(call.tool, call.text, result.text) if result.failed else None
    )


def _is_fix(failure: _Failure, call: Event, result: Event) -> bool:
    failed = failure.first.call
    if failed.action != "shell":
        name, other = failed.text.rpartition("/")[2], call.text.rpartition("/")[2]
        if failure.signature.category == "file":
            return call.action == "read" and commands.likeness(name, other) >= 0.9
        return call.tool == failed.tool and name == other
    if call.action != "shell" or not commands.is_retry(failed.text, call.text):
        return False
    # Tests that are run again in part, or through a filter, show nothing by passing.
    is_check = failure.signature.category == "check"
    is_filtered = is_check and "| " in call.text
    is_part = _SELECTION.findall(call.text) not in ([], _SELECTION.findall(failed.text))
    if (is_filtered or is_part) and not (is_check and failure.edited):
        return False
    # A pipe hides the exit code of a try that failed again.
    again = signatures.signature_of(call.text, result.text) if "|" in call.text else None
    return not again or (again.cause != failure.signature.cause and again.category != "check")


def _note_step(failure: _Failure, attempt: Attempt) -> None:
    call = attempt.call
    if failure.is_brief:
        if call.action == "read" and call.text == failure.first.call.text:
            failure.steps.append(attempt)
    elif call.action == "edit" or (call.action == "shell" and commands.writes_files(call.text)):
        name = call.text.rpartition("/")[2] if call.action == "edit" else ""
        failure.edited = failure.edited or name or "a file"
        failure.add(call_part(call))
    elif _is_step(call):
        failure.steps.append(attempt)
        failure.add(call_part(call))


def _is_step(call: Event) -> bool:
    return call.action == "shell" and not commands.only_looks(call.text)


def _fix(failure: _Failure, call: Event) -> str:
    """Say what made the difference: the changed command, or what was done before the same one."""
    failed, steps = failure.first.call, [step.call for step in failure.steps]
    if failed.action != "shell":
        if call.text != failed.text:
            return _shown(call)
        return f"{_shown(steps[-1])}, then {call.tool} again" if steps else f"{call.tool} again"
    is_same = call.text == failed.text
    retry = AGAIN if is_same else call.text
    if call.unsandboxed and not failed.unsandboxed:
        return f"{retry}, outside the sandbox"
    if steps and not failure.edited and commands.repeats(failed.text, call.text):
        return f"{_shown(steps[-1])}, then {retry}"
    if failure.edited and (is_same or failure.signature.category == "check"):
        return f"{EDIT} {failure.edited}, then {retry}"
    return f"{AGAIN} again" if is_same else retry


def _shown(call: Event) -> str:
    return call.text if call.action == "shell" else f"{call.tool} {call.text}".strip()


def _fixed(failure: _Failure, worked: Attempt, fix: str) -> Episode:
    unfixed, step = _given_up(failure), call_part(worked.call)
    return unfixed._replace(
        parts=(*(each for each in failure.parts if each != step), call_part(worked.call, "worked")),
        calls=worked.number - failure.first.number,
        seconds=max(worked.started - failure.first.started, failure.seconds),
        fix=fix,
        routine=unfixed.routine and bool(failure.edited),
    )


def _given_up(failure: _Failure) -> Episode:
    call = failure.first.call
    return Episode(
        episode_id("failure", call),
        "failure",
        call.context,
        call.time,
        tuple(failure.parts[:_UNFIXED_PARTS]),
        failure.tries,
        failure.seconds,
        failure.signature,
        _shown(call),
        routine=failure.signature.category == "check",
    )
