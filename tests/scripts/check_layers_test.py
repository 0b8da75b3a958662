import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]


def check(files):
    """Runs the check on a repository that has the project's table and these sources."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        table = (ROOT / "CONTRIBUTING.md").read_text()
        for name, text in {"CONTRIBUTING.md": table, **files}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        script = ROOT / "scripts/check_layers.py"
        result = subprocess.run([script, folder], capture_output=True, text=True)
        return result.stderr if result.returncode else None


class CheckLayers(unittest.TestCase):
    def test_accepts_what_the_table_allows(self):
        self.assertIsNone(check({"conv/a.h": "", "dnn/b.cc": '#include "conv/a.h"'}))

    def test_refuses_cudnn_in_the_daemon(self):
        said = check({"dnn/a.h": "", "server/gpu/b.cc": '#include "dnn/a.h"'})
        self.assertIn("server/gpu/b.cc may not include dnn/a.h", said)

    def test_refuses_another_library_in_the_shim(self):
        said = check({"client/preload/shim/a.cc": '#include "absl/status/status.h"'})
        self.assertIn("may not include absl/status/status.h", said)

    def test_refuses_a_cycle(self):
        files = {
            "server/rpc/a.h": '#include "server/sweeps/b.h"',
            "server/sweeps/b.h": '#include "server/rpc/a.h"',
        }
        self.assertIn("include each other", check(files))

    def test_refuses_a_folder_that_is_too_full_or_not_described(self):
        self.assertIn("31 C++ files", check({f"conv/{i}.h": "" for i in range(31)}))
        self.assertIn("missing from the table", check({"new/a.h": ""}))


if __name__ == "__main__":
    unittest.main()
