"""What Vela prints about the operators that it leaves to the CPU."""

import re

_REGOR = re.compile(
    r"^Warning \(supported operators\).*?ofm: ?'?(?P<tensor>.*?)'?\s*\n"
    r"Reason: ?(?P<reason>.*(?:\n(?!Warning).+)*)",
    re.MULTILINE,
)
_LEGACY = re.compile(
    r"^(?:Warning|Info): .*? '(?P<tensor>.*)'(?P<verdict>.*CPU.*|.*asymmetric weights\.)"
    r"(?P<rule>(?:\n +.+)*)",
    re.MULTILINE,
)


def cpu_reasons(log: str) -> dict[str, str]:
    """Vela's reason, by the name of the operator's output tensor."""
    reasons = {match["tensor"]: match["reason"] for match in _REGOR.finditer(log)}
    reasons |= {match["tensor"]: match["rule"] or match["verdict"] for match in _LEGACY.finditer(log)}
    return {tensor: one_line(reason) for tensor, reason in reasons.items()}


def one_line(text: str) -> str:
    lines = (" ".join(line.split()).removeprefix("- ").rstrip(".") for line in text.splitlines())
    return ". ".join(filter(None, lines))[:500]
