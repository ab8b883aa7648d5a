import os
import signal

import pytest
from hypothesis import settings

import hardwon
from tests.support.stores import git

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
# A shell ignores Ctrl-C in its background jobs, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

FOREIGN = (
    "HARDWON_",
    "AGENTRUN_",
    "ANTHROPIC_",
    "CLAUDE",
    "CODEX_",
    "COPILOT_",
    "GEMINI_",
    "GOOGLE_",
    "OPENAI_",
    "TYPESAFE_",
    "XDG_",
)
# The harnesses have time limits of their own, such as five seconds for a tool server to start, and
# a busy machine can miss one.
REAL_HARNESSES = ("tests/integrations/install/", "tests/released/", "tests/docs/test_tutorial.py")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(REAL_HARNESSES):
            item.add_marker(pytest.mark.flaky(reruns=1))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets a throw-away home, and none of the developer's keys or settings."""
    path = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(FOREIGN)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("HARDWON_SEMANTIC", "off")  # tests.support.embedding turns it on.
    (path / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    return path


@pytest.fixture
def store(tmp_path):
    return hardwon.Store.init(tmp_path / "memory")


@pytest.fixture
def remote(tmp_path):
    """An empty bare repository."""
    path = tmp_path / "remote.git"
    git(tmp_path, "init", "-q", "--bare", "-b", "main", path)
    return path
