"""Takes the place of Arm's Corstone-300 FVP: it accepts only documented flags, and runs the image on QEMU.

Its first argument is the NPU family, which for a real FVP is part of its name. If the file named by
STAND_IN_MISHAPS has lines, each start takes one off and suffers it.
"""

import os
import re
import shlex
import signal
import sys
import time
from argparse import ArgumentParser
from pathlib import Path

VERSION = "opconform's stand-in for an FVP, which is QEMU with sim"
REQUIRED = {"mps3_board.uart0.out_file": "-", "mps3_board.uart0.shutdown_on_eot": "1"}
IGNORED = {
    "mps3_board.uart0.unbuffered_output",
    "mps3_board.telnetterminal0.start_telnet",
    "mps3_board.visualisation.disable-visualisation",
    "ethosu.extra_args",
}
MACS = {"u55": ("32", "64", "128", "256"), "u65": ("256", "512")}


def install(folder, family):
    """Put the stand-in into `folder` under the name of a real FVP."""
    script = folder / f"FVP_Corstone_SSE-300_Ethos-{family}"
    script.write_text(f'#!/bin/sh\n{shlex.join([sys.executable, __file__, family.lower()])} "$@"\n')
    script.chmod(0o755)
    return script


def parse():
    parser = ArgumentParser(allow_abbrev=False)
    parser.add_argument("family", choices=MACS)
    parser.add_argument("--version", action="version", version=VERSION)
    parser.add_argument("-a", "--application", type=Path, required=True)
    parser.add_argument("-C", "--parameter", action="append", default=[])
    parser.add_argument("--data", action="append", default=[])
    parser.add_argument("--dump", required=True)
    parser.add_argument("--timelimit", type=int, required=True)
    arguments = parser.parse_args()
    parameters = {
        name: value.strip("'") for name, _, value in (p.partition("=") for p in arguments.parameter)
    }
    macs = parameters.pop("ethosu.num_macs", None)
    given = {name: value for name, value in parameters.items() if name not in IGNORED}
    if given != REQUIRED or macs not in MACS[arguments.family]:
        parser.error(f"parameter not found or out of range: {given}, num_macs={macs}")
    return arguments, f"ethos-{arguments.family}-{macs}"


def next_mishap():
    if not (name := os.environ.get("STAND_IN_MISHAPS")):
        return None
    first, _, rest = Path(name).read_text().partition("\n")
    Path(name).write_text(rest)
    return first


def main():
    arguments, npu = parse()
    mishap = next_mishap()
    if mishap == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if mishap == "frozen":
        time.sleep(600)

    from opconform.targets.corstone.machine import END_OF_TRANSMISSION, Boot
    from opconform.targets.corstone.qemu import Qemu
    from opconform.targets.firmware import load_firmware

    loads = (text.rpartition("@") for text in arguments.data)
    data = {int(address, 0): Path(file).read_bytes() for file, _, address in loads}
    file, address, size = re.fullmatch(r"cpu0=(.*)@Memory:(\w+),(\d+)", arguments.dump).groups()
    boot = Boot(load_firmware(arguments.application), data, int(address, 0), int(size), arguments.timelimit)
    began = time.monotonic()
    booted = Qemu("qemu-system-arm", npu, 120).boot(boot)
    print(booted.uart.partition(END_OF_TRANSMISSION)[0], flush=True)
    if booted.dump is None:
        time.sleep(max(0, began + arguments.timelimit - time.monotonic()))
        print("Info: Simulation is stopping. Reason: CPU time has been exceeded.")
        return
    dumps = {"short dump": booted.dump[:-1], "wrong dump": booted.dump[::-1]}
    Path(file).write_bytes(dumps.get(mishap, booted.dump))
    print("Info: /OSCI/SystemC: Simulation stopped by user.")


if __name__ == "__main__":
    del sys.path[0]
    main()
