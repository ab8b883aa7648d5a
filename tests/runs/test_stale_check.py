"""A run with no hooks marks stale notes as it starts."""

from tests.support.stores import git


def test_a_run_is_told_of_a_file_that_has_gone_and_so_is_its_host(store, tmp_path, caplog):
    git(tmp_path, "init", "-q", project := tmp_path / "shop")
    (project / "ship.sh").write_text("true")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    store.add("Release with ship.sh only.", slug="ship")
    assert "out of date" not in store.start_run("a", project=project).section
    (project / "ship.sh").unlink()
    for id in "bc":
        assert "no longer has ship.sh" in store.start_run(id, project=project).section
    assert caplog.text.count("The note ship may need a change") == 1
