"""Reflect, in the background, on the conversations that have ended or gone idle.

A conversation is sent only by its own harness, to the provider and account that it used. So one
that was killed waits until another with that destination starts some work. Start at `Reflector`.
"""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hardwon.api import Store
from hardwon.curation.reflect import Reflection
from hardwon.errors import HardwonError
from hardwon.files import locked
from hardwon.guard.env_secrets import secrets_in
from hardwon.harnesses.route import Route
from hardwon.harnesses.transcripts.search import transcripts_at, transcripts_of
from hardwon.harnesses.transcripts.storage import is_there
from hardwon.host.destination import Origin
from hardwon.integrations.consent import consent_in
from hardwon.integrations.hook_state import HookRequest, Installs, Slot
from hardwon.integrations.hooks.backlog import (
    Attempt,
    LimitedJudge,
    Postponed,
    calls_today,
    is_local,
)
from hardwon.integrations.hooks.conversation import open_personal, open_store
from hardwon.integrations.hooks.watchlist import Entry, Watched, entries
from hardwon.judges.harness_judge import NotAsked
from hardwon.judges.resolve import follows, resolve_judge
from hardwon.reflection.ledger import Source
from hardwon.reflection.plan import Batch
from hardwon.store.off_switch import is_off, was_off

# Harnesses delete their transcripts after about this long.
FORGET_AFTER = 30 * 24 * 3600
_WAIT_SECONDS = 3600
# File systems round the time of a write.
_SLACK_SECONDS = 60

Group = Sequence[tuple[Entry, Watched]]


class _Outcome(NamedTuple):
    """A pass's result, and the ids of the conversations that were sent or must wait."""

    result: Reflection
    sent: Collection[str] = ()
    waiting: Collection[str] = ()


def _ids(batches: Sequence[Batch]) -> set[str]:
    groups = (group for batch in batches for group in batch.transcripts.values())
    return {transcript.conversation for group in groups for transcript in group}


def own_models(spec: str, harness: str) -> tuple[str, str]:
    """Return the writer and the judge. Both read excerpts, so neither may be with another party."""
    own = spec if follows(spec, harness) else harness
    return own, spec if is_local(spec) else own


class Reflector:
    """Reflects on one store's conversations that went where the request's conversation goes."""

    def __init__(self, request: HookRequest, store: Store, route: Route, origin: Origin) -> None:
        self._request, self._data = request, request.data
        self._store = store
        self._route, self._destination = route, origin.destination
        self._installs = Installs.read(request.data)
        self._secret_names = set(secrets_in(request.env).values())

    def watch(self, slot: Slot, *, at_start: bool) -> None:
        """Record where the request's own conversation goes now."""
        facts, entry = self._request.event, Entry(self._data, slot)
        if "id" not in facts or self._agreed_since(facts["cwd"]) is None:
            return
        with entry.lock():
            known = entry.read()
            if known is None or known.store != str(self._store.path):
                known = Watched(facts["id"], str(self._store.path), facts["cwd"])
            if at_start and not self._knows_secrets(known):
                known = known._replace(sightings=())  # It could not scrub what came before.
            # Such a harness also names each message's provider, which `_is_ours` checks.
            since_last = self._route.endpoint is not None and not at_start
            entry.write(
                known.seen(facts["time"], self._destination, since_last=since_last)._replace(
                    cwd=facts["cwd"],
                    owner=facts.get("owner", 0),
                    transcript=facts["transcript_path"] or known.transcript,
                    secret_names=sorted(self._secret_names),
                )
            )

    def run(self) -> Iterator[Reflection]:
        """Reflect on all that is due, and yield the result of each pass."""
        with locked(self._store.repo.private / "reflect.lock", _WAIT_SECONDS):
            for group in self._groups():
                if self._may_try(Attempt(*group[0][1].attempt)):
                    yield self._attempt(group)

    def _groups(self) -> list[Group]:
        """Group what is due by folder. Those that have failed come last, and each by itself.

        Those that have had their calls wait for one that has not.
        """
        fresh: dict[str, list[tuple[Entry, Watched]]] = {}
        failed: list[Group] = []
        for entry, watched in entries(self._data):
            if watched.store != str(self._store.path):
                continue
            if time.time() - entry.last_active(watched) > FORGET_AFTER:
                entry.path.unlink(missing_ok=True)
            elif self._can_send(watched) and entry.is_due(watched) and self._may_send(watched):
                if Attempt(*watched.attempt).failures and not watched.is_spent:
                    failed.append([(entry, watched)])
                else:
                    fresh.setdefault(watched.cwd, []).append((entry, watched))
        return [
            *(each for each in fresh.values() if not all(w.is_spent for _, w in each)),
            *sorted(failed, key=lambda each: Attempt(*each[0][1].attempt).time),
        ]

    def _can_send(self, watched: Watched) -> bool:
        return watched.latest.destination == self._destination and self._knows_secrets(watched)

    def _knows_secrets(self, watched: Watched) -> bool:
        return self._secret_names.issuperset(watched.secret_names)

    def _may_send(self, watched: Watched) -> bool:
        if was_off(self._data, watched.id) or is_off(Path(watched.cwd), self._data, {}):
            return False
        return self._agreed_since(watched.cwd) is not None

    def _agreed_since(self, cwd: str) -> float | None:
        # A worktree may be gone by now, and the conversation that runs is of the same store.
        folder = Path(cwd if Path(cwd).is_dir() else self._route.cwd)
        consent = consent_in(self._data, self._request.harness, folder, self._request.env)
        return consent.since if consent.agreed else None

    def _may_try(self, last: Attempt) -> bool:
        left = 1 - calls_today(self._data) / max(self._installs.daily_calls, 1)
        return last.is_due(time.time(), left)

    def _attempt(self, group: Group) -> Reflection:
        began, outcome = time.time(), _Outcome(Reflection())
        try:
            result = (outcome := self._reflect([watched for _, watched in group])).result
            error: HardwonError | None = result.failure
        except HardwonError as raised:
            result, error = Reflection(), raised
        if error is None:
            for entry, watched in group:
                entry.update(
                    reflected=watched.reflected if watched.id in outcome.waiting else began,
                    attempt=(),
                    spent_by=watched.owner if watched.id in outcome.sent else watched.spent_by,
                )
            return result
        is_own_fault = not isinstance(error, NotAsked | Postponed)
        for entry, watched in group:
            failures = Attempt(*watched.attempt).failures + is_own_fault
            entry.update(attempt=Attempt("", time.time(), failures, str(error), error.code))
        result.notices.append(f"Learning from a conversation is put off. {error}")
        return result

    def _reflect(self, conversations: Sequence[Watched]) -> _Outcome:
        cwd = conversations[0].cwd
        agreed = self._agreed_since(cwd) or time.time()
        since = {each.id: max(each.latest.since, agreed) for each in conversations}
        if not (paths := self._transcripts(conversations, since)):
            return _Outcome(Reflection())  # The harness was told to keep none.
        # The conversation's own folder has its rules, and its env files.
        request = self._request._replace(cwd=Path(cwd) if Path(cwd).is_dir() else self._route.cwd)
        store = open_store(request, self._store.path, semantic=True)
        origins = dict.fromkeys(since, self._destination)
        plan = store.plan_reflection(paths, origins=origins, since=since, only=self._is_ours)
        spent = {each.id for each in conversations if each.is_spent}
        unpaid = [batch for batch in plan.batches if _ids([batch]) <= spent]
        plan = replace(plan, batches=[batch for batch in plan.batches if batch not in unpaid])
        writer, judge = own_models(self._installs.judge(request.harness), request.harness)
        model = self._limited(writer, cwd)
        result = store.reflect(
            plan,
            judge=model if judge == writer else self._limited(judge, cwd),
            writer=model,
            anywhere=True,
            personal=open_personal(request),
        )
        return _Outcome(result, _ids(plan.batches), _ids(unpaid))

    def _is_ours(self, source: Source) -> bool:
        endpoint = self._route.endpoint
        if source.is_mixed or (endpoint and source.provider != endpoint.provider):
            return False
        return source.origin == self._destination

    def _limited(self, spec: str, cwd: str) -> LimitedJudge | None:
        if (model := resolve_judge(spec, route=self._route)) is None:
            return None

        def require_allowed() -> None:
            """A pass can take minutes, and the person may change their mind meanwhile."""
            if is_off(Path(cwd), self._data, {}) or self._agreed_since(cwd) is None:
                raise NotAsked("It was switched off meanwhile.")

        account, cap = f"{spec} {self._destination}", self._installs.daily_calls
        return LimitedJudge(model, self._data, cap, account, "hardwon reflect", require_allowed)

    def _transcripts(
        self, conversations: Sequence[Watched], since: Mapping[str, float]
    ) -> list[Path]:
        """Return the files of some conversations and of their subagents."""
        named = [Path(each.transcript) for each in conversations if each.transcript]
        own = transcripts_at(filter(is_there, named)).transcripts
        found = {each.path: each for each in own}
        for folder in {conversations[0].cwd, *(each.folder for each in own if each.folder)}:
            others = transcripts_of(Path(folder), None, self._request.env).transcripts
            found |= {each.path: each for each in others}
        paths, earliest = [], min(since.values()) - _SLACK_SECONDS
        for path, transcript in found.items():
            with suppress(OSError, StopIteration):  # It was deleted, or has no event yet.
                is_recent = transcript.status().modified >= earliest
                if is_recent and next(transcript.events()).context.conversation in since:
                    paths.append(path)
        return paths
