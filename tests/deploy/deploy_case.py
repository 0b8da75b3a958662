"""What the tests of deploy/ share."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
BIN = Path(os.environ["TUNERD_TEST_BIN"])


def needs(program, package):
    return unittest.skipUnless(shutil.which(program), f"needs {program}; install {package}")


def run(*argv, **options):
    """Standard error is part of the result's stdout."""
    return subprocess.run(
        argv,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=120,
        check=False,
        **options,
    )


class DeployCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def output(self, *argv, **options):
        result = run(*argv, **options)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout
