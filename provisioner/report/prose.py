"""Tells the code in a message from its words, so that a format can keep a command whole and mark it as code."""

import re

# Messages put code in backticks. An option, an IAM member or an email is code without them.
_CODE = r"""(?x)(
    `[^`]+`
    | (?<![\w-])--confirm\ (?:'[^'`]*'|[^\s`]*[^\s`.,])
    | (?<![\w-])--[a-z][a-z-]*
    | (?<![^\s`(])[^\s`(@]*@[^\s`]*[^\s`.,:;)]
)"""
# This stands in for a space at which a line must not break. Printable text never holds it.
_HARD_SPACE = "\0"


def split_code(text: str) -> list[tuple[str, bool]]:
    """The pieces of the text in order, each with whether it is code. Code keeps its backticks."""
    pieces = re.split(_CODE, text)
    return [(piece, position % 2 == 1) for position, piece in enumerate(pieces) if piece]


def wrapped(text: str, width: int | None, indent: str) -> list[str]:
    """Break a line at its words, and indent the lines that follow. Code and long names stay whole."""
    if width is None or len(text) <= width:
        return [text]
    import textwrap

    protected = re.sub(_CODE, lambda code: code[0].replace(" ", _HARD_SPACE), text)
    lines = textwrap.wrap(protected, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return [line.replace(_HARD_SPACE, " ") for line in lines]
