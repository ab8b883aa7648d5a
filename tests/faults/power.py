"""Record what a program does to the disk, and rebuild the disk as a power cut could leave it.

strace records the calls, so those of libgit2 and SQLite count too. The disk promises no more than
POSIX does: a flush of a file keeps its bytes, a flush of a folder keeps its names, and anything
else may be kept or lost, in any order.
"""

import os
import re
import subprocess
from collections import defaultdict
from typing import NamedTuple

from tests.support.needs import ROOT, program

_CALLS = """
open openat creat write pwrite64 ftruncate rename renameat renameat2 link linkat symlink symlinkat
unlink unlinkat rmdir mkdir mkdirat fsync fdatasync
"""
_SECTOR = 512


class Call(NamedTuple):
    name: str
    """`create`, `mkdir`, `write`, `truncate`, `rename`, `link`, `unlink`, `flush` or `say`."""
    path: str
    other: str = ""
    data: bytes = b""
    offset: int | None = None


def record(command, root, log):
    """Run a command. Return its calls under `root`, with a `say` for each line that it prints."""
    wanted = ",".join(f"?{name}" for name in _CALLS.split())
    flags = ["-f", "-qq", "-z", "-y", "-xx", "-s", "9999999", "-e", "signal=none", "--seccomp-bpf"]
    traced = [program("strace"), *flags, "-e", f"trace={wanted}", "-o", log, *command]
    done = subprocess.run(traced, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    lines = log.read_text().splitlines()
    calls = []
    for line in lines:
        pid, name, arguments = re.match(r"(\d+) +(\w+)\((.*)\) += ", line).groups()
        call = _parse(name, arguments.split(", "))
        if name == "write" and arguments.startswith("1<") and pid == lines[0].split()[0]:
            calls += [Call("say", said) for said in call.data.decode().split()]
        elif call and f"{call.path}/".startswith(f"{root}/"):
            path, other = (os.path.relpath(each or root, root) for each in call[1:3])
            calls.append(call._replace(path=path, other=other))
    return calls


def _parse(name, words):
    texts = [
        bytes.fromhex(found[1].replace("\\x", ""))
        for word in words
        if (found := re.search(r'[<"]([\\x0-9a-f]*)[>"]', word))
    ]
    if name in ("write", "pwrite64"):
        offset = int(words[3]) if name == "pwrite64" else None
        return Call("write", os.fsdecode(texts[0]), data=texts[1], offset=offset)
    paths = [*map(os.fsdecode, texts[name.startswith("symlink") :])]
    if name.endswith(("at", "at2")) and name != "creat":
        paths = [*map(os.path.join, paths[::2], paths[1::2])]
    name = re.sub("(?<!cre)at2?$", "", name)
    if name == "open":
        return Call("create", paths[0]) if "O_CREAT" in "".join(words) else None
    if name == "ftruncate":
        return Call("truncate", paths[0], offset=int(words[1]))
    names = {"creat": "create", "symlink": "create", "rmdir": "unlink"}
    return Call("flush" if name.endswith("sync") else names.get(name, name), *paths)


class File:
    def __init__(self):
        self.versions = [b""]
        """What was last flushed, and what it has held since."""

    def flush(self):
        del self.versions[:-1]

    def after_cut(self, chance):
        kept = self.versions[0]
        if chance is None or len(self.versions) == 1:
            return kept
        data = chance.choice([kept, self.versions[-1], chance.choice(self.versions)])
        if chance.random() < 0.5:
            return data
        # Its length reached the disk, and only some of its sectors.
        old, share = kept.ljust(len(data), b"\0"), chance.choice([0, 0.5])
        sectors = range(0, len(data), _SECTOR)
        return b"".join((data if chance.random() < share else old)[at:][:_SECTOR] for at in sectors)


class Folder:
    def __init__(self):
        self.versions = defaultdict(lambda: [None])
        """By name, what it stood for at the last flush, and since."""

    def flush(self):
        for nodes in self.versions.values():
            del nodes[:-1]


class Disk:
    """Starts as an empty folder."""

    def __init__(self):
        self._root = Folder()

    def apply(self, call):
        history = self._history(call.path)
        node = history[-1]
        match call.name:
            case "create" | "mkdir" if node is None:
                history.append(File() if call.name == "create" else Folder())
            case "write" | "truncate":
                old = node.versions[-1]
                at = len(old) if call.offset is None else call.offset
                rest = old[at + len(call.data) :] if call.name == "write" else b""
                node.versions.append(old[:at].ljust(at, b"\0") + call.data + rest)
            case "link" | "rename":
                self._history(call.other).append(node)
                if isinstance(node, Folder):
                    history[:] = [None]  # A folder never has two names.
                elif call.name == "rename":
                    history.append(None)
            case "unlink":
                history.append(None)
            case "flush":
                node.flush()

    def now(self):
        """Every path, with its file and that file's bytes, or None for a folder."""
        return self._listing(lambda nodes: nodes[-1], lambda file: file.versions[-1])

    def after_cut(self, chance=None):
        """As `now`, with only what was flushed or, given `chance`, some of the rest too."""
        share = chance.choice([0.2, 0.5, 0.8, 1]) if chance else 0

        def pick(nodes):
            if not chance or chance.random() > share:
                return nodes[0]
            return chance.choice([nodes[-1], nodes[-1], chance.choice(nodes)])

        return self._listing(pick, lambda file: file.after_cut(chance))

    def _listing(self, pick, read):
        found, contents, folders = {}, {}, [("", self._root)]
        for prefix, folder in folders:
            for name, nodes in folder.versions.items():
                if isinstance(node := pick(nodes), Folder):
                    found[prefix + name] = None
                    folders.append((f"{prefix}{name}/", node))
                # SQLite writes this one through memory, and makes it anew after a crash.
                elif node and not name.endswith("-shm"):
                    found[prefix + name] = node, contents.setdefault(node, read(node))
        return found

    def _history(self, path):
        history = [self._root]
        for name in path.split("/") if path != "." else ():
            history = history[-1].versions[name]
        return history


def restore(listing, root):
    """Write a listing of `Disk` out, with its hard links."""
    root.mkdir(parents=True)
    written = {}
    for path, file in listing.items():
        if file is None:
            (root / path).mkdir()
        elif file[0] in written:
            os.link(written[file[0]], root / path)
        else:
            written.setdefault(file[0], root / path).write_bytes(file[1])
