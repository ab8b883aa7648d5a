"""All of the cache's SQL is in the store, behind named queries."""

import re
from pathlib import Path

import hardwon

SOURCE = Path(hardwon.__file__).parent
SQL = r"\.execute(many|script)?\(|\b(SELECT .+ FROM|INSERT INTO|DELETE FROM)\b"
OPENCODE = "harnesses/transcripts/opencode.py"  # That harness's transcripts are a database.


def files_matching(pattern):
    paths = (path for path in SOURCE.rglob("*.py") if re.search(pattern, path.read_text()))
    names = (path.relative_to(SOURCE).as_posix() for path in paths)
    return {name if name == OPENCODE else name.partition("/")[0] for name in names}


def test_only_the_store_the_server_and_opencodes_reader_run_sql():
    assert files_matching(SQL) == {"store", "server", OPENCODE}


def test_the_server_runs_its_sql_on_its_own_database_alone():
    assert files_matching(r"(\.db|cache\.connect\(\))\.execute") == {"store"}
