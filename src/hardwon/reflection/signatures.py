"""Find the line of a failed call's output that names the cause, and tell causes apart."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from hardwon.reflection.commands import main_program, only_looks, programs

# `check`: a test, compiler or linter objects to code. `tool`: a harness's own tool was misused.
# `file`: what the agent went to read is not there. `unclear`: no line reads like an error.
# `command`: all else, from a wrong flag to a missing key.
Category = Literal["command", "check", "file", "tool", "unclear"]

_MAX_LINE = 400
_MAX_LINES = 300
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
# What task runners, pytest and loggers put before a line.
_PREFIX = re.compile(r"(?:\[[\w:@/. -]{1,40}\] |E {2,}|\S+ (?:build|test|lint|typecheck): )+")
_SHELL = r"(?:\(eval\)|\S{0,20}\b(?:ba|z|da)?sh)(?::(cd))?(?::(?: line | )?\d+)?: "
_SHELL_PREFIX = re.compile(_SHELL + r"(?=\S)")
_SAYS_NOTHING = re.compile(
    # That something failed, but not why.
    r"(?:command |process )?exit(?:ed)? (?:with )?(?:code|status):? -?\d+$|fail(?:ed)?$|fail\t"
    r"|\W*(?:script )?error:?$|build failed|npm (?:err!|error) (?:code|path|errno|command)"
    r"|(?:error: )?(?:found )?\d+ (?:errors?|issues?|problems?)\b|\S+: : # "
    r"|.*(?:task failed|(?:failed|exited) with (?:exit )?(?:code|status)|script failed|elifecycle"
    r"|failed to push some refs|\*\*\* .*error \d+$|subprocess-exited-with-error"
    r"|errors were emitted|recursive_run_first_fail|complete log of this run|run with --verbose)"
    # Progress, and what went well.
    r"|\W*$|\[\w+\]$|\(no output\)"
    r"|[$>#] |ok\s|pass(?:ed)?\b|\(pass\)|✓|=== |\? |total output lines|finished in"
    # Advice and help.
    r"|hint:|help:|note:|tip:|warn|level=warn|run .{0,30}--help|for more information"
    r"|--?\w[\w-]*[, ] .*  "
    # Stack traces and quoted code.
    r"|at \S|file \"|traceback |throw |raise |\d+ +[|│]|goroutine \d|\S+ \+0x\w+$",
    re.I,
)
# The normal course of work, reported with an exit code.
_EXPECTED = re.compile(
    r"^CONFLICT \(|^(?:error: )?[Cc]ould not apply |^no pull requests found|^nothing to commit"
    r"|^no changes added to commit",
    re.M,
)
_TIMED_OUT = re.compile(r"[Cc]ommand timed out after ")
_NOT_THERE = re.compile(r"(?:ls|rm|stat): .*No such file")
_FORBIDDEN = "(?:operation not permitted|read-only file system)"
# Causes that programs word in many ways, each with its name. A group holds what tells two apart.
_KNOWN = [
    (name, re.compile(pattern, re.I))
    for name, pattern in (
        ("unmatched glob", r"^no matches found: "),
        ("no command", r"command not found: (\S+)|(?:^|\s)([^\s:]+): command not found"),
        ("no command", r"^([\w.-]+): not found$"),
        ("no module", r"(?:no module named|cannot find (?:module|package)) ['\"]?(@?\w[\w/@-]*)"),
        ("git lock", r"index\.lock'?: File exists"),
        ("behind remote", r"\[rejected\].*\((?:fetch first|non-fast-forward)\)"),
        (
            "no network",
            r"no such host|could not resolve host|error connecting to \w+\.\w|network is unreach"
            r"|temporary failure in name resolution|getaddrinfo (?:enotfound|eai_again)",
        ),
        ("may not listen", rf"\b(?:listen|bind)\b.*{_FORBIDDEN}"),
        ("may not write to git", rf"\.git/.*{_FORBIDDEN}"),
        ("may not write to a cache", rf"(?:caches?|/pkg/mod|\.npm)/.*{_FORBIDDEN}"),
    )
]
_KNOWN_HINT = re.compile(
    r"not found|no matches|module|package|index\.lock|rejected|host|connecting|unreach|resolution"
    r"|getaddrinfo|not permitted|read-only"
)
_PLACE = r"\S+\.\w{1,6}(?::\d+){1,2}"
_LINT_RULES = [
    re.compile(pattern)
    for pattern in (
        rf"{_PLACE}:? (?:error )?([A-Z]{{1,4}}\d{{3,4}})(?<!TS\d{{4}})\b",  # ruff, markdownlint
        rf"{_PLACE}: ([\w-]+): .* \((?!typecheck)[a-z]+\)$",  # golangci-lint, with a linter's rule
        rf"{_PLACE}: .* \((?!typecheck)([a-z][a-z0-9]{{2,20}})\)$",  # golangci-lint
        r"\d+:\d+ +error +.*  (@?[\w/-]+)$",  # ESLint
        r"\S+ (lint/[\w/]+|format|organizeImports) .*━",  # Biome
        r"([A-Z]{1,4}\d{3,4}) (?:\[\*\] )?[A-Z`]",  # ruff's long form
    )
]
_DIAGNOSTIC = re.compile(rf"{_PLACE}:? .|\S+\(\d+,\d+\): error|error\[E\d+\]")
_FAILED_TEST = re.compile(
    r"--- FAIL: |FAILED \S|FAIL:? +\S|\(fail\) |[●✕✗] \S|not ok \d|test \S+ \.+ FAILED"
)
_TESTS_RAN = re.compile(r"^(?:FAIL\t|=== RUN |(?:Tests:)?[= ]*+\d+ fail(?:ed)?\b)", re.M)
_EXCEPTION = re.compile(r"(?:[\w.]+\.)?\w*(?:[a-z]Error|Exception|OSError)(?: \[\w+\])?: \S")
_LABELLED = re.compile(
    r"(?:\S+:? )?(?:fatal|error|panic|err!|ERR_\w+)\b|level=error|[❌✖×⚠]|E[A-Z]{4,}: ", re.I
)
_COMPLAINT = re.compile(
    r"\b(?:error|fail(?:ed|s|ure)?|cannot|can't|could not|couldn't|unable|unknown|unrecognized"
    r"|invalid|illegal|denied|refus(?:ed|ing)|missing|not found|no such|not allowed|not set|must"
    r"|requires?d?|needed|timed out|timeout|unsupported|unexpected|unmatched|deprecated|rejected"
    r"|is a directory|does not|doesn't|already|ignored by|read-only|not a|please|outdated"
    r"|out of (?:date|sync|memory)|too (?:many|large|long|old)|no \w+ (?:is|was|found|provided))\b",
    re.I,
)
_STALE_EDIT = re.compile(r"String to replace not found|find (?:expected lines|the exact text)")
_MESSAGE = re.compile(r"[A-Za-z][A-Za-z -]{1,30}: ")
_ABSENT = re.compile(r"no such file|does not exist", re.I)
_MASKS = [
    (re.compile(pattern), mask)
    for pattern, mask in (
        (rf"^{_PLACE}:? ", ""),
        (r"\b(branch|worktree|session|ref|pathspec)(?: named)?:? (['\"`]).*?\2", r"\1 *"),
        (r"(?<![\w.@~*/-])[\w.@~*-]*/[^\s'\"`,;)]*(?<![:.])", "*"),
        (r"(?<![\w.-])[\w.-]+\.(?:[a-z]{1,4}|jsonl)\b(?![.(])", "*"),
    )
]
# Numbers and ids, but not the codes of errors, such as TS2345 or HTTP 404.
_ID = re.compile(
    r"(?<![a-zA-Z\d])(?![A-Z]{1,4}\d{3,5}\b)(?<!HTTP )"
    r"(?:\d[a-zA-Z\d]*|(?=[a-zA-Z]*\d[a-zA-Z]*\d)[a-zA-Z\d]{6,}|[a-f]+\d[a-f\d]{2,}\b"
    r"|(?=[a-f\d]{7})[a-f]+\d\b|(?<=-)[a-f\d]{4}(?=-[a-f\d]{4}))"
)


class Signature(NamedTuple):
    """The `line` that names a failure's cause. Failures with one cause have one `cause`, a hash."""

    line: str
    cause: str
    category: Category
    is_lint: bool = False


def normalise(line: str) -> str:
    """Return an error line in lower case, with `*` for each path and `0` for each number or id."""
    line = _clean(line)
    for pattern, mask in _MASKS:
        line = pattern.sub(mask, line)
    return " ".join(_masked_ids(line).lower().split())


def signature_of(command: str, output: str) -> Signature | None:
    """Return the signature of a failed command, or None if nothing went wrong that has a name.

    A search that finds nothing has none, and nor has a merge conflict.
    """
    if _EXPECTED.search(output):
        return None
    # To list or remove a file is also the way to ask whether it is there.
    lines = [line for line in error_lines(output) if not _NOT_THERE.match(line)]
    if timeout := next(filter(_TIMED_OUT.match, lines), None):
        return _signature(timeout, "command", "timed out", main_program(command))
    if only_looks(command):
        return _of_looking(command, lines)
    if signature := _known(lines) or _of_check(lines):
        return signature
    if _TESTS_RAN.search(output):
        line = next(filter(_LABELLED.match, lines), None)
        return _general(command, line, "check") if line else None
    return _of_command(command, lines)


def hidden_signature_of(command: str, output: str) -> Signature | None:
    """Return the signature of a failure that a pipe or a later step gave the exit code 0."""
    if ": no matches found: " in output or "command not found" in output:
        lines = [_clean(line) for line in output.splitlines() if _SHELL_PREFIX.match(line)]
        named = [line for line in lines if all(word in command for word in _culprit(line))]
        if known := _known(named):
            return known
    if "2>&1 |" in command and not only_looks(command):
        lines = error_lines(output)
        if len(lines) <= 6 and (known := _known(lines)):
            return known
        return _of_lint(lines)
    return None


def tool_signature_of(tool: str, target: str, output: str) -> Signature | None:
    """Return the signature of a failed call to a tool other than the shell."""
    if not (lines := error_lines(output)):
        return None
    line = next(filter(_COMPLAINT.search, lines[:3]), lines[0])
    if tool.startswith("mcp__") and "timeout" not in line.lower():
        return _signature(line, "command", tool, normalise(line))
    if _STALE_EDIT.search(line):
        return _signature(line, "tool", "stale edit")
    if _ABSENT.search(line) and "spawn" not in line:
        return _signature(line.partition(" Note: ")[0], "file", "absent", _file_name(target))
    return _signature(line, "tool", normalise(line.partition(". ")[0]))


def error_lines(output: str) -> list[str]:
    """Return the lines that could name a cause, without colours and prefixes."""
    lines = output.splitlines()
    if len(lines) > _MAX_LINES:
        lines = lines[: _MAX_LINES // 2] + lines[-_MAX_LINES // 2 :]
    return [line for line in map(_clean, lines) if not _SAYS_NOTHING.match(line)]


def lint_signatures(lines: Sequence[str]) -> Iterator[Signature]:
    """Yield a signature for each linter's rule that some lines name."""
    rules = set()
    for line in lines:
        found = next(filter(None, (pattern.match(line) for pattern in _LINT_RULES)), None)
        if found and found[1] not in rules:
            rules.add(found[1])
            yield _signature(line.rstrip("━ "), "check", "lint", found[1])._replace(is_lint=True)


def shortened(text: str, limit: int) -> str:
    """Return the start of a long text. No word is split, as the guard knows only whole secrets."""
    return text if len(text) <= limit else f". {text[:limit]}.".rsplit(None, 1)[0][2:] + " …"


def _clean(line: str) -> str:
    line = shortened(_COLOUR.sub("", line).strip(), _MAX_LINE)
    if found := _PREFIX.match(line):
        line = line[found.end() :].strip()
    if found := _SHELL_PREFIX.match(line):
        line = ("cd: " if found[1] else "") + line[found.end() :]
    return line


def _masked_ids(text: str) -> str:
    return re.sub(r"\b0(?:[-.:,_ ]0)+", "0", _ID.sub("0", text))


def _culprit(line: str) -> list[str]:
    """The start of what the shell blames. If the command lacks it, a log was being read."""
    blamed = re.sub(r"no matches found|command not found|[: ]", "", line)
    return [blamed.rstrip("/")[-1:] if "no matches" in line else blamed]


def _signature(line: str, category: Category, *parts: str) -> Signature:
    cause = hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:16]
    return Signature(line, cause, category)


def _known(lines: Sequence[str]) -> Signature | None:
    for line in lines:
        for name, pattern in _KNOWN if _KNOWN_HINT.search(line.lower()) else ():
            if found := pattern.search(line):
                return _signature(line, "command", name, "".join(filter(None, found.groups())))
    return None


def _of_looking(command: str, lines: Sequence[str]) -> Signature | None:
    """What a reader prints is mostly a file's content, so only its own complaints count."""
    own = (*(f"{name.split()[0]}:" for name in programs(command)), "fatal:", "cd:", "ssh:")
    is_short = len(lines) <= 2 or "gh pr view" in command
    lines = [
        line
        for line in lines
        if line.startswith((*own, "no matches found")) or (is_short and _MESSAGE.match(line))
    ]
    if known := _known(lines):
        return known
    line = next(filter(_COMPLAINT.search, lines), None)
    if line and _is_about_file(line) and not line.startswith("cd:"):
        # Each file that was not where the agent thought has a cause of its own.
        return _signature(line, "file", "absent", _file_name(_path_in(line)))
    return _general(command, line, "command") if line else None


def _is_about_file(line: str) -> bool:
    return bool(_ABSENT.search(line)) or "Is a directory" in line


def _path_in(line: str) -> str:
    words = [word.strip("'\"`:,()") for word in line.split()]
    paths = [word for word in words if re.search(r"/|\.\w", word)]
    return paths[-1] if paths else line


def _file_name(path: str) -> str:
    *_, folder, name = f"/{path.rstrip('/')}".split("/")
    # A hidden file, such as a tool's settings, is the same one in every checkout.
    return name if name.startswith(".") else f"{folder}/{name}"


def _of_lint(lines: Sequence[str]) -> Signature | None:
    return next(lint_signatures(lines), None)


def _of_check(lines: Sequence[str]) -> Signature | None:
    if test := next(filter(_FAILED_TEST.match, lines), None):
        raised = [line for line in lines if _EXCEPTION.match(line) and "Assert" not in line]
        if raised:
            return _signature(raised[-1], "check", normalise(raised[-1]))
        return _signature(test, "check", re.sub(r"[(\[][\d.]+ ?m?s[)\]]", "", test))
    if lint := _of_lint(lines):
        return lint
    if line := next(filter(_DIAGNOSTIC.match, lines), None):
        is_code = not re.search(r":\d+:in |Warning", line)
        return _signature(line, "check", normalise(line)) if is_code else None
    if line := next((line for line in lines if line.startswith("Assert")), None):
        return _signature(line, "check", line)
    return None


def _of_command(command: str, lines: Sequence[str]) -> Signature | None:
    if raised := list(filter(_EXCEPTION.match, lines)):
        is_slip = raised[-1].startswith(("Syntax", "Name", "Type", "Attribute", "Index", "Refer"))
        return _general(command, raised[-1], "check" if is_slip else "command")
    complaints = [line for line in lines if _LABELLED.match(line) or _COMPLAINT.search(line)]
    # In a long log, words such as "missing" are everywhere. In a short one, the first fault leads.
    labelled = list(filter(_LABELLED.match, complaints)) if len(lines) > 4 else []
    if complaints:
        return _general(command, (labelled or complaints)[0], "command")
    return _general(command, lines[-1], "unclear") if 0 < len(lines) <= 4 else None


def _general(command: str, line: str, category: Category) -> Signature:
    """A short message, such as `Not Found`, has another cause in each program that gives it."""
    if line.startswith("cd: ") and _ABSENT.search(line):
        return _signature(line, category, "wrong folder")
    text = normalise(line)
    if _ABSENT.search(line) and (path := _path_in(line)) != line:
        return _signature(line, category, text, _masked_ids(path.rpartition("/")[2]))
    if _EXCEPTION.match(line):
        return _signature(line, category, text)
    text = re.sub(r"^(?:[a-z]+: )+|[.!]?(?: \([a-z.]+\))?$", "", text)
    is_short = len(re.findall(r"[^\W\d]{2,}", text)) <= 3 or category == "unclear"
    program = main_program(command).partition(" ")[0]
    return _signature(line, category, text, program if is_short else "")
