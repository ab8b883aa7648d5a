import os
import subprocess
import sys

from tests.server.conftest import judge
from tests.support.server import serving, until

NOTE = "Builds need a clean cache."


def test_retention_takes_only_the_folders_of_final_runs(tmp_path):
    with serving(tmp_path / "data", keep_folders_days=0, sweep_seconds=0.05, judge=judge) as api:
        agent = api.agent(learning=True)
        live = api.start(agent, "say Here\nwait")
        until(lambda: api.rows(live, "text_block"))
        done = api.run(agent, f"learn {NOTE}")["run_id"]
        until(lambda: not api.folder(done).exists())
        assert api.folder(live).exists()
        assert api.read(f"/runs/{done}")["status"] == "completed"
        assert api.read(f"/runs/{done}/learning")["record"]["taught"]
        assert [note["text"] for note in api.notes(agent)] == [NOTE]


def test_read_only_folders_go_too_and_what_a_link_leads_to_stays(tmp_path):
    (locked := tmp_path / "run/mod/cache").mkdir(parents=True)
    (outside := tmp_path / "outside").mkdir(mode=0o500)
    (locked / "link").symlink_to(outside)
    locked.chmod(0o555)
    locked.parent.chmod(0)
    as_user = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    script = "from hardwon.server.deletion import delete_tree; delete_tree('run')"
    subprocess.run([*as_user, sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not (tmp_path / "run").exists()
    assert outside.stat().st_mode & 0o777 == 0o500
