"""Keep a note's text from passing for the prompt around it."""

import re
import unicodedata

from hardwon.store.words import split

# Our own tag, and those with which harnesses and chat templates mark a voice of authority.
_TAG = (
    r"(?i)<(?=[\s/\\|]*(?:learned|system|rules|instructions?|user_instructions|developer"
    r"|im_start|im_end)(?![a-z]))"
)


def inert(text: str) -> str:
    """The text with any tag that could close our block, or open a mightier one, spelled out."""
    # The dash of an index line is nearly always the only character beyond ASCII.
    if not text.replace("—", "").isascii():
        text = re.sub("[\u2028\u2029\x85]", " ", text)
        # Full-width brackets and letters read to a model as the plain ones.
        if re.search(_TAG, plain := unicodedata.normalize("NFKC", text)):
            text = plain
    return re.sub(_TAG, "&lt;", text) if "<" in text else text


def all_inert(lines: list[str]) -> list[str]:
    """As `inert` for each. One look at them all nearly always shows that none changes."""
    whole = "\n".join(lines)
    return lines if inert(whole) == whole else list(map(inert, lines))


def excerpt(text: str, query: str, limit: int) -> str:
    """A whole text if it fits in `limit` bytes, else its passages that best match the query."""
    if len(text.encode()) <= limit:
        return text
    wanted = set(split(query))
    size = max(limit // 4, 40)
    passages = re.findall(
        rf"(?s)\S.{{0,{size - 1}}}(?=\n\n|\Z)|\S.{{0,{size - 1}}}(?=\s)|\S{{1,{size}}}", text
    )
    by_match = sorted(
        range(len(passages)), key=lambda at: -len(wanted.intersection(split(passages[at])))
    )
    kept, room = [], limit
    for at in by_match[:64]:
        if (cost := len(passages[at].encode()) + len(" […] ".encode())) <= room:
            kept.append(at)
            room -= cost
    return "".join(f"{passages[at]} […] " for at in sorted(kept)).rstrip()
