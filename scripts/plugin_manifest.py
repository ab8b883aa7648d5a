"""Write .claude-plugin/plugin.json from the hooks that `hardwon install claude` writes."""

from pathlib import Path

from hardwon.integrations.install.claude_plugin import manifest

if __name__ == "__main__":
    (Path(__file__).parents[1] / ".claude-plugin" / "plugin.json").write_text(manifest())
