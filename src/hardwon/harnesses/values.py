"""The plain values that harnesses and hardwon exchange."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Json = dict[str, Any]
Env = Mapping[str, str]


def without_comments(text: str) -> str:
    """Return JSON that may have comments, without them."""
    return re.sub(r'(?s)("(?:\\.|[^"\\])*"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', r"\1", text)


def json_object(text: str) -> Json | None:
    """Parse a line if it is a JSON object. Wrappers and plugins print other things too."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None
