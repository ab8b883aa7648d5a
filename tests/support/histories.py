"""Long histories, written at once as one commit of many runs."""

import os
import subprocess
import time
from types import SimpleNamespace

from hardwon.store.trailers import Event, Record, render_message


def note_file(slug, more="", text=None):
    """A note whose id is `L-` and its slug."""
    return f"---\nid: L-{slug}\n{more}---\n{text or f'Advice on {slug}.'}\n"


def ran(run, outcome=None, used=(), events=(), **fields):
    events = [*(Event("used", id) for id in used), *(Event(*event) for event in events)]
    return Record("curated", run, outcome=outcome, events=events, **fields)


def history(store, records, at=None):
    seed = store.repo.head()
    subprocess.run(
        ["git", "commit", "-q", "--allow-empty", "-F", "-"],
        input=render_message("curate", [r._replace(seed=seed) for r in records]).encode(),
        cwd=store.path,
        env=os.environ | ({"GIT_COMMITTER_DATE": at} if at else {}),
        check=True,
    )


def days_later(monkeypatch, days):
    """Have commits, and the check for stale notes, take place that many days from now."""
    later = SimpleNamespace(time=lambda: time.time() + days * 86_400)
    monkeypatch.setattr("hardwon.evidence.stale.time", later)
    monkeypatch.setattr("hardwon.git.objects.now", later.time)


def without_cache(store):
    store.repo.cache.delete()
    return store
