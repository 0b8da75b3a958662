"""The units, the settings and the scripts that start daemons."""

import os
import re
import unittest

from deploy_case import BIN, DEPLOY, DeployCase, needs, run


@needs("systemd-analyze", "systemd")
class Units(DeployCase):
    def setUp(self):
        super().setUp()
        # systemd would look for the program in the system's folders alone.
        for unit in (DEPLOY / "systemd").glob("tunerd*"):
            text = unit.read_text().replace("ExecStart=tunerd ", f'ExecStart="{BIN}/tunerd" ')
            (self.folder / unit.name).write_text(text)

    def test_systemd_has_nothing_to_say_of_any_unit(self):
        output = self.output("systemd-analyze", "verify", "--man=no", *self.folder.iterdir())
        # It also reads the machine's own units.
        self.assertEqual([line for line in output.splitlines() if "tunerd" in line], [])

    def test_the_daemons_exposure_is_at_most_three(self):
        self.output(
            "systemd-analyze",
            "security",
            "--offline=yes",
            "--threshold=30",
            self.folder / "tunerd@.service",
        )


class Settings(DeployCase):
    def test_the_daemon_accepts_every_setting_that_is_commented_out(self):
        text, count = re.subn(r"(?m)^#(?=[a-z])", "", (DEPLOY / "tunerd.conf").read_text())
        self.assertGreater(count, 0)
        (self.folder / "tunerd.conf").write_text(text)
        result = run(
            BIN / "tunerd",
            "--config",
            "tunerd.conf",
            "--device",
            "replay:absent",
            "--socket",
            "socket",
            "--db",
            "db",
            cwd=self.folder,
        )
        self.assertEqual(result.returncode, 1, result.stdout)
        self.assertIn("absent", result.stdout)

    def test_the_sandbox_leaves_what_cuda_and_the_network_need(self):
        unit = (DEPLOY / "systemd/tunerd@.service").read_text()
        self.assertNotRegex(
            unit,
            r"(?m)^(Private(Devices|Users|Network)|ProcSubset|ProtectProc"
            r"|MemoryDenyWriteExecute|IPAddressDeny)=",
        )


class WithGpus(DeployCase):
    def program(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def driver(self, modes, listing, status=0):
        self.program(
            "nvidia-smi",
            f"""
            if [ "$1" = --list-gpus ]; then echo '{listing}'; else echo '{modes}'; fi
            exit {status}""",
        )

    def run_script(self, *argv):
        path = f"{self.folder}:{DEPLOY}:{os.environ['PATH']}"
        return run(*argv, env={"PATH": path}, cwd=self.folder)


class GpuList(WithGpus):
    def devices(self):
        result = self.run_script(DEPLOY / "tunerd-gpus")
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout.split()

    def test_a_gpu_in_mig_mode_gives_way_to_its_slices(self):
        self.driver(
            "0, Disabled\n1, Enabled\n10, [N/A]",
            "GPU 0: NVIDIA H100 (UUID: GPU-0a)\n"
            "GPU 1: NVIDIA H100 (UUID: GPU-1b)\n"
            "  MIG 3g.40gb     Device  0: (UUID: MIG-2c-01)\n"
            "  MIG 1g.10gb     Device  1: (UUID: MIG-3d-02)\n"
            "GPU 10: NVIDIA L4 (UUID: GPU-4e)",
        )
        self.assertEqual(self.devices(), ["0", "10", "MIG-2c-01", "MIG-3d-02"])

    def test_a_lost_gpu_leaves_the_others(self):
        lost = "Unable to determine the device handle for GPU0000:18:00.0: Unknown Error"
        self.driver(f"{lost}\n1, Disabled", lost, status=255)
        self.assertEqual(self.devices(), ["1"])

    def test_no_driver_is_an_error_with_its_cause(self):
        self.driver("NVIDIA-SMI has failed", "NVIDIA-SMI has failed", status=9)
        result = self.run_script(DEPLOY / "tunerd-gpus")
        self.assertEqual(result.returncode, 1)
        self.assertIn("NVIDIA-SMI has failed", result.stdout)


class Container(WithGpus):
    def test_the_end_of_one_daemon_stops_the_others_and_gives_its_status(self):
        self.driver("0, Disabled\n1, Disabled", "")
        os.mkfifo(self.folder / "started")
        self.program(
            "tunerd",
            """
            if [ "$3" = 1 ]; then cat started; exit 7; fi
            trap 'kill $!; echo "stopped: $*"; exit' TERM
            sleep 100 & : >started; wait""",
        )
        result = self.run_script(DEPLOY / "docker/entrypoint", "--warmup", "2")
        self.assertEqual(result.returncode, 7, result.stdout)
        self.assertIn("stopped: --system --device 0 --warmup 2", result.stdout)


if __name__ == "__main__":
    unittest.main()
