"""A remote that hangs, rejects, drops the line or was rewritten."""

import pytest

from hardwon.git import command
from tests.faults.checks import accounted_for, fsck, recover
from tests.faults.children import LONG, run
from tests.faults.world import note
from tests.support.stores import git

HOOKS = {
    "hangs before a push": ("pre-receive", "exec sleep 60"),
    "hangs after a push": ("post-receive", "exec sleep 60"),
    "rejects": ("pre-receive", "echo no >&2; exit 1"),
    "rejects all but main": ("update", 'test "$1" = refs/heads/main'),
    "rejects main and requests": ("update", "! echo $1 | grep -Eq 'heads/(main|hardwon/)'"),
    "drops the line after a push": ("reference-transaction", "[ $1 != committed ] || kill $PPID"),
}
ACTIONS = ["propose", "curate", "review", "sync", "purge"] if LONG else ["curate"]


def impatient(work):
    """The same work, with a second for each git command and not a minute."""

    def hurried(say):
        patient = command.git

        def git(root, *arguments, seconds=120.0, **options):
            away = arguments[0] in ("fetch", "push", "ls-remote")
            return patient(
                root, *arguments, seconds=min(seconds, 1) if away else seconds, **options
            )

        command.git = git
        return work(say)

    return hurried


def suffer(world, action):
    """Do the action under the fault. Whatever comes of it, a run must still start and learn."""
    ended = run(impatient(getattr(world, action)))
    learned = run(impatient(lambda say: note(world.open(), "meanwhile", say).propose().status))
    assert learned.value() == "proposed"
    world.acknowledge(learned.said)
    assert not ended.crash, ended.crash
    return ended


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("fault", HOOKS)
def test_a_push_that_goes_wrong(team, fault, action):
    name, script = HOOKS[fault]
    hook = team.remote / "hooks" / name
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)
    ended = suffer(team, action)
    if action == "curate":
        assert ended.value().unpushed, "The report must say that the remote is behind."
    hook.unlink()
    assert not (faults := recover(team, action)), "\n".join(faults)


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("server", ["exec sleep 60 #", "echo '<html>Sign in</html>' #"])
def test_a_fetch_that_goes_wrong(team, server, action):
    git(team.path, "config", "remote.origin.uploadpack", server)
    suffer(team, action)
    git(team.path, "config", "--unset", "remote.origin.uploadpack")
    assert not (faults := recover(team, action)), "\n".join(faults)


def remade(world, *parents):
    """A commit with the files of the remote's main, and another past."""
    flags = [word for parent in parents for word in ("-p", parent)]
    return git(world.remote, "commit-tree", "main^{tree}", *flags, "-m", "Rewritten")


REWRITES = {
    "moved back": lambda world: "main~3",
    "amended": lambda world: remade(world, "main~1"),
    "squashed": lambda world: remade(world, "main~3"),
    "replaced": remade,
}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_rewritten_remote_is_left_alone_and_stops_no_learning(team, rewrite):
    """Whoever rewrote it may have meant to remove something, so a person decides."""
    run(team.curate).value()
    before = git(team.remote, "rev-parse", "main")
    git(team.remote, "update-ref", "refs/heads/main", REWRITES[rewrite](team))
    after = git(team.remote, "rev-parse", "main")
    assert suffer(team, "sync").error.startswith("rewritten")
    report = run(team.curate).value()
    assert ([each.run for each in report.runs], report.ok) == (["meanwhile"], False)
    assert git(team.remote, "rev-parse", "main") == after
    assert fsck(team) + accounted_for(team) == []
    if rewrite == "moved back":  # As the message says.
        git(team.path, "merge", "origin/main")
        git(team.path, "push", "origin", "main")
    else:
        git(team.remote, "update-ref", "refs/heads/main", before)
    assert not (faults := recover(team, "sync")), "\n".join(faults)


@pytest.mark.parametrize("ref", ["refs/heads/main", "refs/hardwon/review"])
def test_a_remote_that_lost_a_ref(team, ref):
    run(team.curate).value()
    git(team.remote, "update-ref", "-d", ref)
    assert not suffer(team, "curate").error
    assert not (faults := recover(team, "curate")), "\n".join(faults)
