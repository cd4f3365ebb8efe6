"""What Vela's printing means: why an operator is on the CPU, and why there is no output."""

import re
from collections.abc import Sequence

from opconform.harness.interfaces import Cause
from opconform.harness.placement import ANY_OPERATOR

_REGOR = re.compile(
    r"^Warning \(supported operators\)(?: operator: ?(?P<operator>\w+))?.*?ofm: ?(?P<tensor>.*)"
    r"(?P<reason>(?:\n(?!Warning|CPU performance).+)*)",
    re.MULTILINE,
)
# Regor prints these constraints with no heading, so they name neither operator nor tensor.
_REGOR_BARE = {
    "RESIZE_BILINEAR": re.compile(r"^IF not \(IFM H == IFM W == 1\).*(?:\n +.+)*", re.MULTILINE),
    ANY_OPERATOR: re.compile(r"^Quantization scale of any tensor must be positive", re.MULTILINE),
}
_LEGACY = re.compile(
    r"^(?:Warning|Info): [^'\n]*'(?P<tensor>.*)'(?=[^'\n]*$)(?P<verdict>.*(?:CPU|asymmetric weights).*)"
    r"(?P<rule>(?:\n +.+)*)",
    re.MULTILINE,
)
_TRACEBACK = "Traceback (most recent call last):\n"
_FRAME = re.compile(
    r'^  File "(?P<path>.*)", line \d+, in (?P<function>.+)(?:\n    (?P<code>.+))?', re.MULTILINE
)
_INVALID = re.compile(r"Does not have valid TFLite Semantics|^Error: Invalid (?i:TFLite) file")
_UNSUPPORTED = re.compile(
    r"^Error: (?:Input network uses a feature that is|Reading input file.* which is) currently not supported"
)
_BAD_OPTIONS = re.compile(
    r"Incorrect argument to CLI option|Invalid configuration of|vela: error:"
    r"|Invalid System Config|Invalid Compiler Options|in architecture_features\.py"
)
_QUOTED = re.compile(r" ?(?<![\w\[])'[^'\n]*'")


def cpu_reasons(log: str, names: Sequence[str] = ()) -> dict[str, str]:
    """Vela's reasons, under the keys that `tflite_artifact` asks for. They mention none of the `names`."""
    if not log:
        return {}
    unheaded = _REGOR.sub("", log)
    reasons = {key: found[0] for key, bare in _REGOR_BARE.items() if (found := bare.search(unheaded))}
    for match in _REGOR.finditer(log):
        name = match["tensor"].strip()
        name = name[1:-1] if name.startswith("'") else name
        if name.startswith("placeholder-for-") and match["operator"]:  # It has no output.
            name = match["operator"]
        reasons[name] = match["reason"].replace("\nReason:", "\n  ")
        reasons.setdefault(name.removesuffix("_act"), reasons[name])  # The tensor before a fused activation.
    for match in _LEGACY.finditer(log):
        reasons.setdefault(match["tensor"], match["rule"] or f"The operator{match['verdict']}")
    return {tensor: _without_names(reason, names) for tensor, reason in reasons.items()}


def failure_of(log: str, names: Sequence[str] = ()) -> tuple[Cause, str]:
    """Why Vela gave no output, from the traceback or the error at the end of its log."""
    if _TRACEBACK in log:
        reason = _exception(log.rpartition(_TRACEBACK)[2], names)
    else:
        errors = [*re.finditer(r"^(?:vela: error|Error):", log, re.MULTILINE)]
        last_words = log[errors[-1].start() :] if errors else log.strip().rpartition("\n")[2]
        reason = _without_names(last_words, names)
    reason = reason or "Vela wrote no output, and gave no reason"
    if _INVALID.search(reason):
        return Cause.CALLED_INVALID, reason
    return Cause.UNSUPPORTED if _UNSUPPORTED.search(reason) else Cause.COMPILER_BROKE, reason


def blames_options(reason: str) -> bool:
    return _BAD_OPTIONS.search(reason) is not None


def _exception(traceback: str, names: Sequence[str]) -> str:
    """The exception, and its place in Vela. Line numbers are left out, so that releases group together."""
    frames = [*_FRAME.finditer(traceback)]
    rest = traceback[frames[-1].end() :] if frames else traceback
    message = rest[found.start() :] if (found := re.search(r"^\S", rest, re.MULTILINE)) else ""
    kind, _, text = message.strip().partition(":")
    if text.startswith(" 'Error: "):  # Vela's own errors print as the repr of their text.
        return _without_names(text.strip()[1:-1], names)
    ours = [frame for frame in frames if "/ethosu/" in frame["path"]]
    if not ours or "regor.compile" in (ours[-1]["code"] or ""):  # C++ has no place that Python knows.
        return _without_names(message, names)
    place = f"{ours[-1]['path'].rpartition('/')[2]}, {ours[-1]['function']}"
    return f"{kind} in {place}: {one_line(text or ours[-1]['code'] or '')}".removesuffix(": ")


def _without_names(text: str, names: Sequence[str]) -> str:
    """Names stand in quotes, or bare in the indented line of details, where Vela may add a suffix to them."""
    mentioned = sorted((name for name in names if name and name in text), key=len, reverse=True)
    if mentioned:
        name = rf"(?:{'|'.join(map(re.escape, mentioned))})(?:_\w+)?"
        bare = re.compile(rf"(?:(?<=ensor)|[:,]) {name}(?=$|[ ,])| \({name}\)")
        text = re.sub(r"^  .*", lambda details: bare.sub("", details[0]), text, flags=re.MULTILINE)
    return one_line(_QUOTED.sub("", text))


def one_line(text: str) -> str:
    lines = (" ".join(line.split()).removeprefix("- ").rstrip(".") for line in text.splitlines())
    return ". ".join(filter(None, lines)).replace(":. ", ": ")[:500]
