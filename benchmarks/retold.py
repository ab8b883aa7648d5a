"""Write a real conversation's events again, as Gemini CLI, Copilot CLI or OpenCode keeps them.

There are no public transcripts of these in any number. Only what hardwon reads is written.
"""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

SCHEMA = """
create table if not exists session (id primary key, parent_id, directory, permission, time_created);
create table if not exists message (id primary key, session_id, time_created, time_updated, data);
create table if not exists part (id primary key, message_id, session_id, time_updated, data);
create index if not exists a on session (parent_id);
create index if not exists b on message (session_id, time_created, id);
create index if not exists c on part (message_id, id);
create index if not exists d on part (session_id);
"""


def steps(events):
    """Yield each prompt and text with None, and each call with its result."""
    calls = {}
    for event in events:
        if event.kind in ("prompt", "text"):
            yield event, None
        elif event.kind == "call":
            calls[event.id] = event
        elif event.kind == "result" and event.id in calls:
            yield calls.pop(event.id), event


def tool_of(call, shell, edit, read):
    name = {"shell": shell, "edit": edit, "read": read}.get(call.action, call.tool)
    return name, {"command" if call.action == "shell" else "file_path": call.text}


def stamp(event):
    return {"id": event.id, "timestamp": datetime.fromtimestamp(event.time, UTC).isoformat()}


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(each, separators=(',', ':'))}\n" for each in records))


def gemini(folder, name, events):
    records = [{"sessionId": name, "projectHash": "0"}]
    for event, result in steps(events):
        if not result:
            kind = "user" if event.kind == "prompt" else "gemini"
            records.append({**stamp(event), "type": kind, "content": event.text})
            continue
        tool, given = tool_of(event, "run_shell_command", "replace", "read_file")
        call = {"id": event.id, "name": tool, "args": given, "status": "executing"}
        answer = {"functionResponse": {"id": event.id, "response": {"output": result.text}}}
        done = {**stamp(result), "status": ("success", "error")[result.failed], "result": [answer]}
        for each in (call, call | done):
            records.append({**stamp(event), "type": "gemini", "content": "", "toolCalls": [each]})
    write_lines(folder / "chats" / f"session-{name}.jsonl", records)


def copilot(folder, name, events):
    records = [{"type": "session.start", "data": {"sessionId": name, "context": {"cwd": "/app"}}}]
    for event, result in steps(events):
        if not result:
            kind = "user.message" if event.kind == "prompt" else "assistant.message"
            records.append({"type": kind, "data": {"content": event.text}, **stamp(event)})
            continue
        tool, given = tool_of(event, "bash", "edit", "view")
        call = {"toolCallId": event.id, "toolName": tool, "arguments": given}
        said = {"error": {"message": result.text}, "result": {"content": result.text}}
        done = {"toolCallId": event.id, "success": not result.failed}
        done |= dict([[*said.items()][not result.failed]])
        records.append({"type": "tool.execution_start", "data": call, **stamp(event)})
        records.append({"type": "tool.execution_complete", "data": done, **stamp(result)})
    write_lines(folder / name / "events.jsonl", records)


def opencode(folder, name, events):
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "opencode.db")) as database, database:
        database.executescript(f"pragma synchronous = off; {SCHEMA}")
        database.execute("insert into session values (?, null, '/app', null, 0)", [name])
        for number, (event, result) in enumerate(steps(events)):
            id, at = f"{name}-{number:06}", int(1000 * event.time)
            role = "user" if event.kind == "prompt" else "assistant"
            message = json.dumps({"role": role, "time": {"created": at}})
            part = {"type": "text", "text": event.text}
            if result:
                tool, given = tool_of(event, "bash", "edit", "read")
                state = {"input": given, "time": {"start": at, "end": int(1000 * result.time)}}
                if result.failed:
                    state |= {"status": "error", "error": result.text}
                else:
                    state |= {"status": "completed", "output": result.text, "metadata": {}}
                part = {"type": "tool", "callID": event.id, "tool": tool, "state": state}
            database.execute("insert into message values (?,?,?,?,?)", [id, name, at, at, message])
            row = [id, id, name, at, json.dumps(part)]
            database.execute("insert into part values (?,?,?,?,?)", row)


WRITERS = {"gemini": gemini, "copilot": copilot, "opencode": opencode}
