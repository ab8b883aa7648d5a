"""Real conversations with Copilot CLI."""

import tarfile
from collections import Counter

from hardwon.harnesses.transcripts.search import transcripts_at
from tests.support import needs


def test_twelve_conversations_are_read_whole(tmp_path):
    with tarfile.open(needs.shared("conversations/entityprocess-agentv.tar.xz")) as archive:
        own = [each for each in archive if "/copilot/" in each.name]
        archive.extractall(tmp_path, own, filter="data")
    found, skipped = transcripts_at([tmp_path])
    events = [event for transcript in found for event in transcript.events()]
    assert (len(found), skipped, sum(transcript.unknown for transcript in found)) == (12, [], 0)
    assert all(each.conversation == each.path.stem and each.folder for each in found)
    # As counted in the files by their records' types.
    counts = Counter(event.kind for event in events)
    kinds = ("prompt", "call", "result", "interruption")
    assert [counts[kind] for kind in kinds] == [15, 129, 129, 1]
    assert not any("<current_datetime>" in event.text for event in events)
