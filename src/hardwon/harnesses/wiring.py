"""What the installer offers a profile. Only type checkers load this."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from hardwon.harnesses.values import Json


class Wiring(Protocol):
    """Collects the settings of one install. The installer writes them, and can undo them."""

    project: Path | None
    """None for all of the user's projects."""
    variables: Sequence[str]
    """The variables that the tool server must be given."""

    def command(self, mode: str) -> list[str]:
        """Return the command for one of the modes of `hooks.launch`."""

    def command_line(self, mode: str) -> str:
        """Return the same command, quoted for a shell."""

    def read(self, file: Path) -> Json:
        """Return what a settings file holds now."""

    def is_ours(self, value: object) -> bool:
        """Return whether a value holds one of our commands."""

    def set(self, file: Path, path: Sequence[str], value: object) -> None:
        """Set a value in a JSON or TOML file."""

    def set_default(self, file: Path, path: Sequence[str], value: object) -> None:
        """Set a value, unless the user has one."""

    def append(self, file: Path, path: Sequence[str], item: object) -> None:
        """Add an item to a list."""

    def add_hook(self, file: Path, event: str, part: str = "", **fields: object) -> None:
        """Add a hook that is a process, in the usual `hooks` table, with any further fields."""

    def add_served_hook(self, file: Path, event: str, group: Json) -> None:
        """Add a hook that the tool server answers, as `hook_tool.hook_group` gives it."""

    def add_hook_entry(self, file: Path, event: str, entry: Json, shown: str) -> None:
        """Add an entry of the harness's own shape to the `hooks` table."""

    def add_script(self, file: Path, text: str, shown: str) -> None:
        """Write a whole JavaScript file, which the person sees described as `shown`."""
