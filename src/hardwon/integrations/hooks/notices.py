"""Keep what the person should know, and tell it in one line when a conversation starts."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hardwon.api import Store
from hardwon.errors import HardwonError, Missing
from hardwon.guard.display import counted, fitted, lasting, one_line
from hardwon.integrations.hook_state import editing, read_json, today
from hardwon.integrations.hooks.conversation import OpenConversation
from hardwon.integrations.hooks.handover import nobody_reads
from hardwon.store.locate import stores_above
from hardwon.store.shared import UNANNOUNCED
from hardwon.store.view import LIVE

_NOTES_SHOWN, _CHARACTERS_SHOWN = 2, 80
_MAX_MESSAGES = 20
_WORTH_AN_AGE, _LONG_SILENCE = 60, 24 * 3600
_EARLIER = "Earlier notices are left out. 'hardwon log' shows what became of each run."


def start_message(conversation: OpenConversation) -> str:
    """Return the line for the person at a conversation's start, or "" if there is no news."""
    request, cwd = conversation.request, Path(conversation.state.cwd)
    unattended = nobody_reads(request.harness, conversation.facts, request.env)
    message = take_news(conversation.lifecycle.stores, unattended=unattended)
    missing = take_missing_notes(request.data, conversation.store, cwd, request.env)
    shared = () if unattended else (_take_joined, _take_unconfirmed)
    if more := " ".join(filter(None, [missing, *(take(conversation.store) for take in shared)])):
        return f"{message or 'hardwon:'} {one_line(more)}"
    return message


def _take_joined(store: Store) -> str:
    """Say, once, that the project reads a store whose URL this person confirmed in another."""
    if not (mark := store.repo.private / UNANNOUNCED).exists():
        return ""
    mark.unlink(missing_ok=True)
    names = ", ".join(each.role.name for each in store.layers(None)[1:])
    return f"This project reads shared stores that you confirmed before: {names}." if names else ""


def _take_unconfirmed(store: Store) -> str:
    """Say, once a day, that the project names a shared store which this person does not read."""
    try:
        if not (names := list(store.unconfirmed_shared())):
            return ""
        text = f"This project names shared stores that you do not read yet: {', '.join(names)}."
        text += " Run 'hardwon init' to see their URLs, and confirm."
    except HardwonError as error:
        text = str(error)
    with editing(_missing_notes_file(store)) as kept:
        was_told, kept["shared"] = kept.get("shared") == [today(), text], [today(), text]
    return "" if was_told else text


def add(
    store: Store, learned: Iterable[str], lost: Iterable[str], blocker: str | None = None
) -> None:
    """Keep the ids of new notes, and messages about what was lost, for the next start.

    With ids, a note that is retired meanwhile is not shown. `blocker` says what holds notes up
    now, and replaces the last one.
    """
    with editing(_news_file(store)) as news:
        news["learned"] = [*news.get("learned", ()), *learned]
        untold = list(dict.fromkeys([*news.get("lost", ()), *lost]))
        if len(untold) > _MAX_MESSAGES:
            untold = [_EARLIER, *untold[1 - _MAX_MESSAGES :]]
        news["lost"] = untold
        if blocker is not None:
            news["trouble"] = blocker


def set_search_notice(store: Store, notice: str | None) -> None:
    """Keep the reason why search uses keywords only. It may stay so, so each is told once."""
    with editing(_news_file(store)) as news:
        if notice != news.get("notice"):
            news["notice"] = notice
            news["lost"] = [*news.get("lost", ()), *filter(None, [notice])]


def set_import_notice(store: Store, notice: str) -> None:
    """Keep a notice of notes to import. The same words are not told twice in a row."""
    with editing(_missing_notes_file(store)) as kept:
        if notice != kept.get("last", ""):
            kept["last"] = kept["next"] = notice


def take_news(stores: Sequence[Store], *, unattended: bool = False) -> str:
    """Return the stores' news, and mark it as told.

    Each new note is told once, and the review queue and a silent remote once a day. What was lost
    is told until a conversation starts that is not `unattended`.
    """
    learned: list[str] = []
    parts = []
    for store in stores:
        with editing(_news_file(store)) as news:
            learned += _descriptions(store, news.pop("learned", ()))
            if news.get("reminded") != today() and (held := store.held_count()):
                news["reminded"] = today()
                waiting = "1 note waits" if held == 1 else f"{held} notes wait"
                parts.append(f"{waiting} for 'hardwon review{store.role.flag}'.")
                parts.append(_describe_wait(store, held))
            if news.get("silent") != today() and (silence := _describe_silence(store)):
                news["silent"] = today()
                parts.append(silence)
            if not unattended and news.get("stops") != today() and store.unconfirmed_stops():
                news["stops"] = today()
                parts.append(
                    f"A stop note waits for you to confirm it: 'hardwon stop{store.role.flag}'."
                )
            if news.get("skipped") != today() and (problems := store.problems()):
                news["skipped"] = today()
                parts.append(_describe_skipped(store, problems))
            if not unattended and (store.repo.private / "requests.json").exists():
                parts += _take_requests(store, news)
            lost = news.get("lost", ()) if unattended else news.pop("lost", ())
            parts += [*lost, news.pop("trouble", "")]
    sentences = [part for part in dict.fromkeys([_describe_learned(learned), *parts]) if part]
    return one_line(" ".join(["hardwon:", *sentences])) if sentences else ""


def take_missing_notes(
    data: Path, store: Store, cwd: Path, env: Mapping[str, str] = os.environ
) -> str:
    """Return, once, word of notes that the person may expect here and that this store lacks."""
    kept = read_json(_missing_notes_file(store))
    above = "" if kept.get("above") else notes_above(data, store, cwd, env)
    if not (above or kept.get("next")):
        return ""
    with editing(_missing_notes_file(store)) as kept:
        kept["above"] = bool(above or kept.get("above"))
        return f"{above} {kept.pop('next', '')}".strip()


def notes_above(data: Path, store: Store, cwd: Path, env: Mapping[str, str] = os.environ) -> str:
    """Say how to use the notes of a folder above this one, if there are any.

    Outside git, that folder may be the same project, or may hold several clients' work.
    """
    for folder, path in stores_above(cwd, data, env):
        if path == store.path:
            break
        if _has_notes(path):
            import shlex  # Seldom needed, and every start would pay for it.

            return (
                f"This folder has a store of its own, without the notes of {folder}. To use those "
                f"here, run 'hardwon install HARNESS --store {shlex.quote(str(path))}'."
            )
    return ""


def _has_notes(path: Path) -> bool:
    try:
        return Store.open(path, semantic=False).repo.view().count(LIVE) > 0
    except HardwonError:  # Another folder's fault must not cost this one its section.
        return False


def _describe_wait(store: Store, held: int) -> str:
    """Give the age of the oldest held note, unless it has only just come."""
    since = store.held_since()
    if not since or (age := time.time() - since) < _WORTH_AN_AGE:
        return ""
    return f"{'It' if held == 1 else 'The oldest'} has waited {lasting(age)}."


def _take_requests(store: Store, news: dict[str, Any]) -> list[str]:
    """Tell of each request that was turned down once, and of those that wait once a day."""
    from hardwon.store.requests import read_state, turned_down  # Most stores have none.

    try:
        closed, waiting = read_state(store.repo).closed, store.requests()
    except HardwonError as error:
        return [str(error)]
    parts = [turned_down(each) for each in closed if each not in news.get("closed", ())]
    now = [today(), *(each.branch for each in waiting)]
    if waiting and not set(now) <= set(news.get("requests", ())):
        more = f"{len(waiting) - 1} more: 'hardwon requests{store.role.flag}'."
        parts += [f"In the {store.role.name} store, {waiting[-1]}", more if waiting[1:] else ""]
    news["closed"], news["requests"] = closed, now
    return parts


def _describe_silence(store: Store) -> str:
    since = store.repo.remote and store.repo.remote.silent_since()
    if not since or (age := time.time() - since) < _LONG_SILENCE:
        return ""
    return (
        f"The {store.role.name} store's remote has not answered for {lasting(age)}, so notes may "
        f"be missing. Run 'hardwon sync{store.role.flag}' to see why."
    )


def _describe_skipped(store: Store, problems: Sequence[str]) -> str:
    more = f" and {len(problems) - 1} more" if problems[1:] else ""
    last = store.context.guard().scrub(problems[-1])
    return f"No run is shown {last}{more}. Run 'hardwon doctor'."


def _descriptions(store: Store, ids: Iterable[str]) -> Iterable[str]:
    for id in ids:
        try:
            note = store.note(id)
        except Missing:
            continue
        if note.status == "active" or note.waits:
            yield note.description.removesuffix(".") or note.slug


def _describe_learned(descriptions: Sequence[str]) -> str:
    if not descriptions:
        return ""
    shown = [f'"{fitted(text, _CHARACTERS_SHOWN)}"' for text in descriptions[:_NOTES_SHOWN]]
    count = len(descriptions)
    more = f" and {count - _NOTES_SHOWN} more" if count > _NOTES_SHOWN else ""
    return f"Learned {counted(count, 'note')}: {', '.join(shown)}{more}."


def _news_file(store: Store) -> Path:
    return store.repo.private / "news.json"


def _missing_notes_file(store: Store) -> Path:
    return store.repo.private / "other-notes.json"
