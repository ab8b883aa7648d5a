import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hardwon.server.queues import MAX_IDLE, AgentThreads
from tests.support.server import until


@pytest.fixture
def threads():
    threads = AgentThreads()
    yield threads
    threads.release()


def thread_of(threads, agent):
    found = []
    threads.call(lambda _: found.append(threading.current_thread()), agent)
    return found[0]


def test_a_thread_stays_with_its_agent_even_after_a_fault(threads):
    first, other = thread_of(threads, "a"), thread_of(threads, "b")
    with pytest.raises(ZeroDivisionError):
        threads.call(lambda _: 1 / 0, "a")
    assert thread_of(threads, "a") is first is not other


def test_one_agents_jobs_do_not_wait_for_each_other(threads):
    thread_of(threads, "a")
    together = threading.Barrier(3, timeout=30)
    with ThreadPoolExecutor(3) as callers:
        list(callers.map(threads.call, [lambda _: together.wait()] * 3, "aaa"))
    assert not together.broken


def test_the_thread_that_was_idle_longest_ends(threads):
    oldest, *rest = (thread_of(threads, f"agent-{n}") for n in range(MAX_IDLE + 1))
    until(lambda: not oldest.is_alive())
    assert all(thread.is_alive() for thread in rest)
    threads.release()
    until(lambda: not any(thread.is_alive() for thread in rest))


def test_an_idle_thread_frees_its_stores_pages_and_keeps_the_connection(threads, store):
    said, used = [], []

    def job(_):
        used.append(db := store.repo.cache.connect())
        db.set_trace_callback(said.append)

    threads.call(job, "a")
    threads.call(job, "a")
    assert said[0] == "PRAGMA shrink_memory"
    assert used[0] is used[1]
