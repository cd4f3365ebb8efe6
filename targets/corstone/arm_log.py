"""Reads what Arm's inference runner prints.

The runner exits with 0 after an error and leaves the last output in memory, so only its log tells whether
a dump can be trusted. Some messages lack a newline, so patterns are sought inside lines.
"""

import re

from opconform.harness.interfaces import Cause, Failure

_MODEL_SAYS = "opconform NPU model"
_MODEL_LINE = re.compile(rf"{_MODEL_SAYS} \((note|{'|'.join(Cause.__members__)})\): (.*)")
_MACS = re.compile(r"MACs/cc:\s*(\d{1,9})\n")
_SUCCESS = re.compile(r"output tensor/s worth (\d{1,10}) bytes copied to 0x93000000\n")
_COMPLETED = "INFO - Inference completed."
_ERRORS = (
    (
        r"Failed to initialise (Ethos-U device|platform)",
        Cause.BENCH_BROKE,
        "the firmware did not find the NPU that it was built for",
    ),
    (r"Model's schema version", Cause.BENCH_BROKE, "the firmware found no model where it was loaded"),
    (r"Didn't find op for builtin opcode '(\w{1,60})'", Cause.CANNOT_TELL, "the firmware lacks {0}"),
    (
        r"Failed to get registration from op code (\w{1,60})",
        Cause.CANNOT_TELL,
        "the firmware lacks this {0} operator",
    ),
    (
        r"Failed to (resize buffer|allocate (temp|tail|memory|variable))",
        Cause.CANNOT_TELL,
        "too large for the firmware's arena",
    ),
    (
        r"Node ethos-u \(number \d+f?\) failed to (\w{1,9})",
        Cause.PROGRAM_BROKE,
        "the NPU driver failed to {0}",
    ),
    (
        r"Node (\w{1,60}) \(number \d+f?\) failed to",
        Cause.CANNOT_TELL,
        "the firmware's {0} kernel refuses this case",
    ),
    (r"has dynamic tensor", Cause.CANNOT_TELL, "the firmware takes no empty or dynamic tensor"),
    # After the refusals: TFLite Micro can fault as it tidies away a model that it has refused.
    (
        r"Exception caught by function (\w{1,40})",
        Cause.PROGRAM_BROKE,
        "the firmware took a fault, and stopped in {0}",
    ),
    (r"ERROR - (.{0,200})", Cause.PROGRAM_BROKE, "the firmware reported: {0}"),
)


def model_line(kind: str, text: str) -> bytes:
    """How the NPU model behind QEMU adds a note, or the name of a `Cause` and its reason, to the log."""
    return f"\n{_MODEL_SAYS} ({kind}): {' '.join(text.split())}\n".encode()


def model_notes(log: str) -> list[str]:
    return [text for kind, text in _MODEL_LINE.findall(log) if kind == "note"]


def start_up_failure(log: str, macs: int) -> Failure | None:
    """What is wrong with the bench, going by what the firmware printed before its first inference."""
    if not (found := _MACS.search(log)):
        failure = _first_error(log)
        return Failure(Cause.BENCH_BROKE, failure.reason if failure else "the firmware did not start")
    if int(found[1]) != macs:
        return Failure(Cause.BENCH_BROKE, f"the NPU has {found[1]} MACs, not {macs}")
    return None


def inference_failure(log: str, output_size: int, hung_for: float | None = None) -> Failure | None:
    """Why the outputs of the inference that printed `log` cannot be trusted; None if they can."""
    if failure := _first_error(log):
        return failure
    if hung_for is not None:
        return Failure(Cause.PROGRAM_BROKE, f"hung for more than {hung_for:g} s")
    copied = _SUCCESS.search(log)
    if not copied or _COMPLETED not in log[copied.end() :]:
        return Failure(Cause.PROGRAM_BROKE, "the firmware stopped without a word, as at a failed assertion")
    if int(copied[1]) != output_size:
        return Failure(
            Cause.PROGRAM_BROKE, f"the firmware gave {copied[1]} bytes of output, not {output_size}"
        )
    return None


def _first_error(log: str) -> Failure | None:
    for kind, text in _MODEL_LINE.findall(log):
        if kind != "note":
            return Failure(Cause[kind], text)
    for pattern, cause, reason in _ERRORS:
        if match := re.search(pattern, log):
            return Failure(cause, reason.format(*match.groups()).strip())
    return None
