"""The guard, for a file of any kind that is read where it lies or is about to leave a store."""

from collections.abc import Iterator, Sequence

from hardwon.errors import Invalid, Refusal
from hardwon.exchange.folder import LeftOut
from hardwon.guard.guard import Guard


def screen(path: str, data: bytes, guard: Guard) -> Iterator[Refusal]:
    """Whatever else is wrong with a file, a key in it or in its name is still found."""
    text = data.decode(errors="replace")
    is_text = "\0" not in text
    for refusal in guard.check_text(path):
        if refusal.reason == "invalid":
            raise Invalid(refusal.message)
        yield Refusal(refusal.reason, refusal.message.replace("The text", "Its name"))
    for refusal in guard.check_text(text.replace("\0", ""), path):
        if is_text or refusal.reason != "invisible_unicode":
            yield refusal
    if not is_text and path.lower().endswith(".md"):
        yield Refusal("unchecked", "Only partly checked, since it is not UTF-8 text.")


def refused(path: str, refusals: Sequence[Refusal]) -> LeftOut:
    told = (f"Line {r.line}: {r.message}" if r.line else r.message for r in refusals[:3])
    return LeftOut(path, refusals[0].reason, " ".join(told))
