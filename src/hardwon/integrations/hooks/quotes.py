"""Check that a `learn` call quotes what a person typed in this turn, and pass it on to be judged.

`keep_prompt` and `keep_reply` record the exchange, `is_person_speaking` vouches for a call, and
`take_quote` answers it. `hooks.results` then tells the person what came of it.
"""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.api import Run, Store
from hardwon.errors import HardwonError, Invalid, Missing
from hardwon.harnesses.transcripts.events import own_text
from hardwon.integrations.hook_state import Installs
from hardwon.integrations.hooks.conversation import OpenConversation, open_personal
from hardwon.integrations.hooks.plugin import SKILL
from hardwon.notes.layout import learning_id, make_slug
from hardwon.notes.note import Note
from hardwon.runs import quotes
from hardwon.runs.folder import run_folder
from hardwon.runs.layers import run_id_in
from hardwon.runs.quotes import MAX_PROMPT, Exchange, Request

if TYPE_CHECKING:
    from hardwon.host.agent_tools import Arguments

# Of the agent's reply, which a bare "remember that" points to.
_REPLY_CHARACTERS = 3000
# Each one that counts is a call to the judge.
_MAX_QUOTES = 8
# A harness schedules no prompt sooner than a minute ahead, so none can pass for the typed one.
_TYPED_WITHIN = 30
_TRANSCRIPT_SECONDS = 1.0
_TOLD = "hardwon tells the person the result, so do not promise one."


def keep_prompt(run: Run, prompt: str) -> None:
    last = quotes.read_exchange(run.folder)
    reply = "" if last.time else last.reply  # An interrupted turn left none.
    kept = run.guard().scrub(prompt) if len(prompt) <= MAX_PROMPT else ""
    quotes.write_exchange(run.folder, Exchange(reply, kept, time.time(), queued=bool(last.time)))


def keep_reply(run: Run, reply: str) -> None:
    """End the turn: delete its prompt, and keep the end of the agent's reply."""
    if (last := quotes.read_exchange(run.folder)).queued and not last.spent:
        quotes.write_exchange(run.folder, last._replace(queued=False))  # Its turn may be next.
        return
    # Scrubbed before it is cut, since the guard would not know half of a secret.
    kept = run.guard().scrub(own_text(reply))[-_REPLY_CHARACTERS:]
    quotes.write_exchange(run.folder, Exchange(kept))


def is_person_speaking(conversation: OpenConversation) -> bool:
    """Return whether this tool call is the main agent's, in a turn that a person began."""
    event, run = conversation.request.event, conversation.run
    if not (run and conversation.state.attended) or event.get("agent_id"):
        return False
    if "typed" in event:  # Our own extension knows.
        return event["typed"] is True
    path, deadline = Path(event.get("transcript_path") or ""), time.time() + _TRANSCRIPT_SECONDS
    while not (typed := _was_typed(path, run)) and time.time() < deadline:
        time.sleep(0.1)  # A harness writes its transcript a moment late.
    return typed


def _was_typed(path: Path, run: Run) -> bool:
    """The prompt hook also gets subagents' reports and scheduled prompts. A transcript knows."""
    from hardwon.harnesses.transcripts.reader import Transcript

    typed, exchange, scrub = None, quotes.read_exchange(run.folder), run.guard().scrub
    try:
        for event in Transcript(path).events():
            typed = event if event.kind == "prompt" else typed
    except (HardwonError, OSError):
        return False
    if typed is None or typed.time < exchange.time - _TYPED_WITHIN:
        return False
    prompt = own_text(exchange.prompt).removeprefix(SKILL)  # A transcript has only what follows it.
    return quotes.plain(scrub(typed.text)) == quotes.plain(scrub(prompt))


def take_quote(
    conversation: OpenConversation, given: "Arguments", call_id: str | None, *, speaking: bool
) -> str:
    """Answer a `learn` call that has a quote or forgets. `speaking` is `is_person_speaking`'s."""
    # The hooks that only record the exchange must not load these.
    from hardwon.host.agent_tools import FORGET, learn
    from hardwon.integrations.hooks.results import Awaited, add_awaited

    run, project, forgets = conversation.run, conversation.store, given["type"] == FORGET
    if run is None:
        raise Missing("This conversation's run is over. Try again after the next prompt.")
    stores = project.layers(open_personal(conversation.request) or False)
    exchange = quotes.read_exchange(run.folder)
    span = quotes.find_quote(
        run.guard().scrub(given.get("quote", "")), exchange.prompt, exchange.spent
    )
    request = Request(exchange.reply, exchange.prompt)
    if forgets:
        store, note = _find(stores, given.get("id", ""))
        request, id, answer = request._replace(note=note.id), note.id, "[passed on]"
        obstacle = _obstacle(conversation, store, exchange, span, speaking) or _marked(note)
    else:
        try:
            answer = learn(run, given, call_id)
        except HardwonError as error:
            add_awaited(conversation, Awaited(obstacle=str(error)))
            raise
        store, text = _noted_in(stores, run, given["text"])
        request = request._replace(text=text)
        id = learning_id(run_id_in(store.repo, project.repo, run.id), text)
        answer += f" Its file name would be {make_slug(text, id)}.md."
        obstacle = _obstacle(conversation, store, exchange, span, speaking)
    if span and not obstacle:
        quotes.write_exchange(run.folder, exchange._replace(spent=[*exchange.spent, span]))
        quotes.add_requests(run.folder)
        quotes.add_requests(run.in_store(store.path).folder, request)
    own_id = run_id_in(store.repo, project.repo, run.id)
    awaited = Awaited(str(store.path), run.id, own_id, id, forgets, obstacle)
    add_awaited(conversation, awaited)
    if obstacle and forgets:
        raise Invalid(f"Nothing was forgotten. {obstacle}")
    return f"{answer} {obstacle} It is an ordinary note." if obstacle else f"{answer} {_TOLD}"


def _obstacle(
    conversation: OpenConversation,
    store: Store,
    exchange: Exchange,
    span: quotes.Span | None,
    speaking: bool,
) -> str:
    """Return why a quote does not count, or "" if that is for the judge to say."""
    from hardwon.judges.resolve import follows

    harness, own = conversation.request.harness, conversation.store
    if store.is_worker or not (store.path == own.path or store.role.private):
        return "A quote cannot change a store that is curated elsewhere."
    if exchange.time and not exchange.prompt:
        return f"A quote counts only in a message of at most {MAX_PROMPT:,} characters."
    if not speaking:
        return "A quote counts only from the main agent, in a turn that a person typed."
    if span is None or len(exchange.spent) >= _MAX_QUOTES:
        return "The quote is not in the latest message, or has been used."
    if not follows(Installs.read(conversation.request.data).judge(harness), harness):
        return f"A quote counts only if {harness} is the judge, since a prompt goes nowhere else."
    return ""


def _marked(note: Note) -> str:
    return "A quote cannot drop a pinned or stop note." if note.pinned or note.stop else ""


def _find(stores: list[Store], name: str) -> tuple[Store, Note]:
    """Find an active note as it is now, since it may have been remembered a moment ago."""
    for store in stores:
        note = store.repo.view().find(name.strip().removeprefix(f"{store.role.name}/"))
        if note and note.status == "active":
            return store, note
    raise Missing("No note in use has that id. Find its file name with `recall`.")


def _noted_in(stores: list[Store], run: Run, text: str) -> tuple[Store, str]:
    """Return the store that a text was just noted for, and its spelling there."""
    for store in stores:
        folder = run_folder(store.repo, run_id_in(store.repo, stores[0].repo, run.id))
        for candidate in folder.read_journal().candidates:
            if candidate.text.split() == text.split():
                return store, candidate.text
    raise Invalid("That call's id was used before, so the earlier note stands.")
