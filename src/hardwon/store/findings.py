"""Keep in the cache what `tidy` has worked out or been told, so that listing it again is quick.

Some of it is text, and a purge deletes the cache.
"""

import json
from collections.abc import Mapping
from typing import Any

from hardwon.store.cache import Connection, transaction

_PREFIX = "tidy "


def read_findings(db: Connection) -> dict[str, Any]:
    rows = db.execute("SELECT key, value FROM meta WHERE key GLOB ?", (f"{_PREFIX}*",))
    return {key.removeprefix(_PREFIX): json.loads(value) for key, value in rows}


def save_findings(db: Connection, findings: Mapping[str, object]) -> None:
    rows = [(_PREFIX + key, json.dumps(value)) for key, value in findings.items()]
    with transaction(db):
        db.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", rows)
