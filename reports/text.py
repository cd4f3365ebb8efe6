"""Keeps other people's text as text, in each format."""

import re

_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# An underscore inside a word is no markup, and CONV_2D should stay easy to find.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")


def one_line(text: str) -> str:
    """Without line breaks, terminal escapes, or characters that XML forbids."""
    return _UNPRINTABLE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)


def markdown(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_code(text: str, indent: str = "") -> list[str]:
    """The lines of a block of one line of code."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [indent + line for line in (fence, one_line(text), fence)]


def spreadsheet(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = one_line(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
