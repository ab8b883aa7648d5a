"""OpenCode's transcripts: the sessions in its SQLite database, a subagent's being one of its own.

`opencode export` would take a process and seconds for each. The database is opened read-only.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from errno import EIO, ENOENT
from pathlib import Path
from typing import Any

from hardwon.harnesses.opencode_settings import data_folder
from hardwon.harnesses.opencode_stream import result_of, usage_of
from hardwon.harnesses.transcripts.events import (
    Action,
    Database,
    Event,
    Format,
    Parser,
    Record,
    Status,
    bounded,
    own_text,
    target_of,
    time_of,
)

_ACTIONS: dict[str, Action] = {
    "bash": "shell",
    **dict.fromkeys(("edit", "write", "apply_patch"), "edit"),
    **dict.fromkeys(("read", "grep", "glob"), "read"),
}
_WITHOUT_EVENTS = {
    *("agent", "compaction", "file", "patch", "reasoning", "retry", "snapshot", "step-start"),
    "subtask",
}
_REJECTED = "The user rejected permission to use this specific tool call"
_FEEDBACK = " with the following feedback: "
_NOT_RUN = ("<learned>", "Tool execution aborted", "The user has specified a rule which prevents")
_ABORTED = "User aborted the command\n</shell_metadata>"

_ANCESTORS = """
    with recursive up as (
        select id, parent_id, directory, permission from session where id = ?
        union select s.id, s.parent_id, s.directory, s.permission from session s, up
        where s.id = up.parent_id
    ) select id, directory, permission from up"""
_DESCENDANTS = """
    with recursive down(id) as (
        values (?) union select s.id from session s, down where s.parent_id = down.id
    ) select id from down"""
_CHANGES = """
    select total(time_updated % 1000000007), max(time_updated) from (
        select time_created as time_updated from session where id = ?1
        union all select time_updated from message where session_id = ?1
        union all select time_updated from part where session_id = ?1
    )"""
_PARTS = """
    select m.data, p.data from message m left join part p on p.message_id = m.id
    where m.session_id = ? order by m.time_created, m.id, p.id"""


class _Parser(Parser):
    """Reads the records of `_records`."""

    def parse(self, record: Record) -> Sequence[Event] | None:
        if record["type"] == "session":
            self.context = self.context._replace(**record["context"])
            return ()
        message, part, time = record["message"], record["part"], time_of(record)
        model = message.get("model", message)
        context = self.context = self.context._replace(
            model=str(model.get("modelID", "")), provider=str(model.get("providerID", ""))
        )
        # A fork's copies have new ids, and the old times.
        name = f"{record['timestamp']} {zlib.crc32(json.dumps(part.get('text')).encode()):08x}"
        match part.get("type"):
            case None:
                aborted = message.get("error", {}).get("name") == "MessageAbortedError"
                return [Event("interruption", name, time, context)] if aborted else ()
            case "text" if part.get("synthetic") or message.get("summary") is True:
                return ()
            case "text" if message["role"] == "assistant":
                return [Event("text", name, time, context, bounded(part["text"]))]
            case "text":
                text = "" if context.subagent else own_text(part["text"])
                return [Event("prompt", name, time, context, text)] if text else ()
            case "tool":
                return self._call(part, time)
            case "step-finish":
                return [Event("usage", name, time, context, tokens=sum(usage_of(part)[:2]))]
        return () if part["type"] in _WITHOUT_EVENTS else None

    def _call(self, part: Record, time: float) -> list[Event]:
        id, tool, state = str(part["callID"]), str(part["tool"]), part["state"]
        given = state.get("input") or {}
        target = target_of({"file_path": given.get("filePath"), **given})
        events = [Event("call", id, time, self.context, target, tool, _ACTIONS.get(tool, "other"))]
        if state["status"] not in ("completed", "error"):
            return events
        (text, failed), ended = result_of(part), state["time"]["end"] / 1000
        # A command's own output cannot pass for these, as its call does not end in an error.
        error = text if state["status"] == "error" else ""
        if error.startswith(_REJECTED):
            if not self.context.headless:  # There, OpenCode itself rejects.
                reason = own_text(error.partition(_FEEDBACK)[2])
                events.append(Event("denial", id, ended, self.context, reason))
        elif not (error.startswith(_NOT_RUN) or (failed and _ABORTED in text)):
            events.append(Event("result", id, ended, self.context, own_text(text), failed=failed))
        return events


def _rows(file: Path, query: str, *values: str) -> Iterator[Any]:
    """Yield a query's rows. A fault is an `OSError`, as for a transcript that is a file."""
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            yield from database.execute(query, values)
    except sqlite3.Error as error:
        raise OSError(EIO, f"OpenCode's database cannot be read: {error}", str(file)) from None


def _gone(path: Path) -> OSError:
    return FileNotFoundError(ENOENT, "OpenCode has no such session", str(path))


def _records(path: Path) -> Iterator[Record]:
    """Yield a record of the session, then one for each part, and one for each message's end."""
    if not (line := list(_rows(path.parent, _ANCESTORS, path.name))):
        raise _gone(path)
    main, folder = line[-1][0], line[0][1]
    context = {"conversation": main, "subagent": path.name if line[1:] else "", "folder": folder}
    # `opencode run` marks its sessions by forbidding questions to the person.
    context["headless"] = '"plan_enter"' in (line[-1][2] or "")
    yield {"type": "session", "context": context}
    last = None
    for message, part in _rows(path.parent, _PARTS, path.name):
        if last not in (None, message):
            yield _record(last, "{}")
        yield _record(last := message, part or "{}")
    if last:
        yield _record(last, "{}")


def _record(message_data: str, part_data: str) -> Record:
    try:
        message, part = json.loads(message_data), json.loads(part_data)
        if isinstance(message.get("summary"), dict):
            del message["summary"]  # It has the diffs of a whole turn.
        began = part.get("state", part).get("time", {}).get("start")
        ended = None if part.get("type") == "text" else message["time"].get("completed")
        time = datetime.fromtimestamp((began or ended or message["time"]["created"]) / 1000, UTC)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        return {"type": "malformed"}
    kind = "attachment" if part.get("synthetic") else "part"
    return {"type": kind, "timestamp": time.isoformat(), "message": message, "part": part}


def _status(path: Path) -> Status:
    [(digest, changed)] = _rows(path.parent, _CHANGES, path.name)
    if changed is None:
        raise _gone(path)
    return Status(int(digest), changed / 1000)


def _sessions(file: Path) -> dict[Path, str]:
    return {file / id: at for id, at in _rows(file, "select id, directory from session")}


def with_subagents(path: Path) -> list[Path]:
    """Return a session's transcript, and those of its subagents."""
    if not path.parent.is_file():
        raise _gone(path)
    return [path.parent / id for [id] in _rows(path.parent, _DESCENDANTS, path.name)]


def _candidates(folders: Sequence[Path], home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    data = data_folder(environ)
    # A build that is no release has a database of its own.
    for file in {*data.glob("opencode*.db"), data / environ.get("OPENCODE_DB", "")}:
        try:
            sessions = _sessions(file) if file.is_file() else {}
        except OSError:
            yield file  # Whoever opens it says why it is skipped.
            continue
        for path, folder in sessions.items():
            if any(map(Path(os.path.realpath(folder)).is_relative_to, folders)):
                yield path


def _folder_of(record: Record) -> str | None:
    is_ours = record.get("type") == "session" and "context" in record
    return str(record["context"]["folder"]) if is_ours else None


FORMAT = Format(
    "opencode",
    _Parser,
    _folder_of,
    _candidates,
    lambda line: False,
    ("attachment",),
    Database(_sessions, _records, _status),
)
