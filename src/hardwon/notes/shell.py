"""Read a shell command line well enough to tell which programs it runs. Nothing is run."""

import re
from collections.abc import Iterator
from itertools import dropwhile, islice, pairwise

Words = tuple[str, ...]

_MAX_LINE = 200_000
_MAX_TOKENS = 2000
_MAX_DEPTH = 4
_HERE_DOCUMENT = re.compile(
    r"(?<!<)<<-? ?\\?['\"]?([A-Za-z_]\w*+)['\"]?([^\n]{0,500}+)\n.*?(?:^[ \t]*+\1\b|\Z)",
    re.S | re.M,
)
_BACKTICKS = r"`([^`]*+)`"
# What is between double quotes. A substitution there may have quotes of its own.
_DOUBLE = r"""(?:[^"\\$]++|\\.|\$\((?:[^()"\\]++|"[^"\\]*+"){0,20}+\)|\$)*+"""
_TOKEN = re.compile(
    r"""\#[^\n]*|\d?>&[\d-]|(?:\d|&)?[<>]++|[;&|\n()]"""
    rf"""|(?:[^\s;&|()<>'"`\\]++|\\.|'[^']*+'|"{_DOUBLE}"|{_BACKTICKS})++""",
    re.S,
)
_QUOTING = re.compile(rf"""'([^']*+)'|"({_DOUBLE})"|\\(.)|{_BACKTICKS}""", re.S)
_SUBSTITUTION = re.compile(rf"\\.|\$\(((?:[^()]++|\([^()]*+\))*+)\)|{_BACKTICKS}", re.S)
_PYTHON = re.compile(r"python[\d.]*")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_KEYWORDS = frozenset({"do", "then", "else", "elif", "if", "while", "until", "!", "{"})
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ash", "ksh", "fish"})

# Programs that run the rest of their line, each with those of its options that take a value.
_WRAPPERS = {
    "env": "-u -C --unset --chdir",
    "sudo": "-u -g -h -p -D --user --group",
    "doas": "-u",
    "time": "-f -o",
    "timeout": "-s -k --signal --kill-after",
    "gtimeout": "-s -k --signal --kill-after",
    "nice": "-n",
    "xargs": "-n -I -P -L -d -a",
    "watch": "-n",
    **dict.fromkeys(("nohup", "exec", "command", "stdbuf", "caffeinate", "setsid"), ""),
}
# The same, for those that find the program in a project's own environment.
_RUNNERS = {
    "npx": "-p --package",
    "uvx": "--from --with --python -p",
    "uv run": "--with --python -p --project --directory --package --extra --group --env-file",
    "conda run": "-n --name -p --prefix",
    **dict.fromkeys(("bunx", "pnpx", "corepack", "cross-env"), ""),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "hatch run", "pipx run"), ""),
    **dict.fromkeys(("npm exec", "pnpm exec", "pnpm dlx", "yarn dlx", "yarn exec", "bun x"), ""),
    **dict.fromkeys(("bundle exec", "mise exec", "mise x", "asdf exec"), ""),
}
# Programs that run a command in a container, and those of their options that take no value.
_ENGINES = frozenset({"docker", "podman", "nerdctl", "docker-compose", "podman-compose"})
_ENGINE_SWITCH = re.compile(
    r"-[diqtPT]+|-\w.+|--.*=.*|--(?:rm|init|tty|interactive|detach|privileged|build"
    r"|quiet.*|read-only|no-.*|service-ports|use-aliases|remove-orphans|publish-all)|--"
)
_SSH_SWITCH = re.compile(r"-[46AaCfGgKkMNnqsTtVvXxYy]+|-[bBcDeEFiIJlLmoOpPQRSwW].+|--")


def simple_commands(line: str, depth: int = 0) -> Iterator[Words]:
    """Yield the words of each command in a line, and in any script that it gives to a shell.

    Quotes come off. Variables, redirections, comments and here-documents are left out:
    `cd web && CI=1 npm test 2>&1 | tail` gives `("cd", "web"), ("npm", "test"), ("tail",)`.
    """
    for words in _split(line):
        forms = unwrapped(words)
        script = _script_of(forms[-1]) if depth < _MAX_DEPTH else None
        if script is None or any(form[0] == "ssh" or _in_container(form) for form in forms):
            yield words
        if script is not None:
            yield from simple_commands(script, depth + 1)


def unwrapped(words: Words, *, runners: bool = True) -> list[Words]:
    """Return a command, and then what each of its wrappers runs. Programs lose their folders.

    `sudo -u ci /bin/npx jest` gives that, `npx jest` and, with `runners`, `jest`.
    """
    forms: list[Words] = []
    while words and len(forms) <= 2 * _MAX_DEPTH:
        forms.append(words := (words[0].rpartition("/")[2] or words[0], *words[1:]))
        words = _wrapped(words, runners)
    return forms


def _wrapped(words: Words, runners: bool) -> Words:
    """Return the command that a wrapper runs, or nothing if this is no wrapper."""
    if runners and words[0] in _SHELLS and _script_of(words) is None:
        return tuple(dropwhile(lambda word: word.startswith("-"), words[1:]))
    if runners and (inner := _in_container(words)):
        return inner
    if runners and _PYTHON.fullmatch(words[0]):
        rest = tuple(dropwhile(lambda word: word.startswith("-") and word != "-m", words[1:]))
        return rest[1:] if rest[:1] == ("-m",) else ()
    name = " ".join(words[:2]) if " ".join(words[:2]) in _RUNNERS else words[0]
    valued = _WRAPPERS.get(name, _RUNNERS.get(name) if runners else None)
    if valued is None or (name == "command" and words[1:2] in (("-v",), ("-V",))):
        return ()
    at = name.count(" ") + 1
    if name.startswith("mise") and "--" in words:
        at = words.index("--")
    while at < len(words) and (_is_setting(words[at]) or words[at].startswith("-")):
        at += 2 if words[at] in valued.split() else 1
    return words[at:]


def _in_container(words: Words) -> Words:
    """Return the command of `docker exec`, `docker compose run`, `kubectl exec` and the like."""
    if words[0] in ("kubectl", "oc") and "--" in words:
        return words[words.index("--") + 1 :]
    if words[0] not in _ENGINES:
        return ()
    rest = _after_options(words[1:], _ENGINE_SWITCH)
    if rest[:1] in (("compose",), ("container",)):
        rest = _after_options(rest[1:], _ENGINE_SWITCH)
    if rest[:1] not in (("exec",), ("run",)):
        return ()
    return _after_options(rest[1:], _ENGINE_SWITCH)[1:]


def _after_options(words: Words, switch: re.Pattern[str]) -> Words:
    """Drop the leading options. One that `switch` does not match takes the next word too."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 1 if switch.fullmatch(words[at]) else 2
    return words[at:]


def _is_setting(word: str) -> bool:
    return bool(_ASSIGNMENT.match(word)) or word.rstrip("smhd").replace(".", "").isdecimal()


def _script_of(words: Words) -> str | None:
    if words[0] == "eval":
        return " ".join(words[1:]) or None
    if words[0] == "ssh":
        after_host = _after_options(words[1:], _SSH_SWITCH)[1:]
        return " ".join(_after_options(after_host, _SSH_SWITCH)) or None
    if words[0] in _SHELLS or words[0] == "su":
        for option, script in pairwise(words[1:6]):
            if option[:1] == "-" and option[1:].isalpha() and "c" in option:
                return script
    return None


def _split(line: str) -> Iterator[Words]:
    line = line[:_MAX_LINE].replace("\r\n", "\n").replace("\\\n", " ")
    line = _HERE_DOCUMENT.sub("\\2\n", line) if "<<" in line else line
    words: list[str] = []
    redirected = False
    for _, match in zip(range(_MAX_TOKENS), _TOKEN.finditer(line), strict=False):
        token, is_target, redirected = match[0], redirected, False
        if token in ";&|\n()":
            if words:
                yield tuple(words)
            words = []
        elif token.lstrip("0123456789&")[:1] in ("<", ">"):
            redirected = ">&" not in token
        elif not is_target and token[0] != "#":
            yield from _substituted(token) if "$(" in token or "`" in token else ()
            if words or not (token in _KEYWORDS or _ASSIGNMENT.match(token)):
                words.append(_QUOTING.sub(_unquoted, token))
    if words:
        yield tuple(words)


def _substituted(token: str) -> Iterator[Words]:
    """Yield the commands that run in a word's backticks or double quotes: `out="$(make)"`."""
    for _, quoted, _, bare in _QUOTING.findall(token):
        inner = map("".join, _SUBSTITUTION.findall(quoted))
        for script in islice(filter(None, [bare, *inner]), _MAX_DEPTH):
            yield from _split(script)


def _unquoted(match: re.Match[str]) -> str:
    single, double, escaped, backticks = match.groups()
    if backticks:
        return match[0]
    return re.sub(r'\\(["\\$`])', r"\1", double) if double else single or escaped or ""
