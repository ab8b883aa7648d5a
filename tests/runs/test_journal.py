"""A run's journal reads the same however much of it was read before."""

from hardwon.notes.layout import JOURNAL
from hardwon.runs.folder import RunFolder


def test_a_reader_that_keeps_up_agrees_with_a_new_one(tmp_path):
    (writer := RunFolder(tmp_path / "run")).create()
    for entry in (["reminded", ["a one", "b two"]], ["compacted", "one"], ["mark", "read"]):
        writer.append(*entry, durable=False)
    path, reader = writer.path / JOURNAL, RunFolder(writer.path)
    whole = path.read_bytes()
    grown = [whole[:size] for size in range(len(whole) + 1)]
    # A line that goes on, a blank sector, and a journal that was written again.
    for data in (
        *grown,
        whole + b"x",
        whole.replace(b"\n", b"\0"),
        whole.replace(b"b", b"c"),
        whole,
    ):
        path.write_bytes(data)
        assert reader.read_journal() == RunFolder(writer.path).read_journal()
        reader.read_journal().marks.add("the caller's own")
    assert (reader.read_journal().reminded, reader.read_journal().marks) == (["b two"], {"read"})
