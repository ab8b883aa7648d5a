"""Follow the `@name` with which a rules file takes in another."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hardwon.harnesses.user_files import expand_home, files_inside, read_rule_file
from hardwon.harnesses.values import Env

_NOT_PROSE = r"(?ms)^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|`[^`\n]*`|<!--.*?(?:-->|\Z)"
_IMPORT = r"(?:^|(?<=[\s*_>\[]))@((?:\\ |[^\s\\*\]])+)"


def imports_in(file: Path, env: Env) -> Iterator[Path]:
    """Yield each path that an `@name` in a rules file may stand for."""
    text = read_rule_file(file)
    for name in re.findall(_IMPORT, re.sub(_NOT_PROSE, " ", text)) if "@" in text else ():
        name = name.partition("#")[0].replace("\\ ", " ")
        for spelling in dict.fromkeys([name, name.rstrip(".,;:!?)_")]):
            yield file.parent / expand_home(spelling, env)


def with_imports(files: Iterable[Path], within: Path | None, env: Env) -> list[Path]:
    """Return the files that exist, and those under `within` that they import."""
    found = list(filter(os.path.isfile, files))
    seen = {file.resolve() for file in found}
    for file in found:
        for other in files_inside(within, imports_in(file.resolve(), env)):
            if other.resolve() not in seen:
                seen.add(other.resolve())
                found.append(other)
    return found
