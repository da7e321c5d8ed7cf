"""Users' text, made safe to print."""

_LONGEST_LABEL = 40


def printable(text: str) -> str:
    """Control characters are escaped, so it cannot drive the terminal."""
    return text if text.isprintable() else repr(text)


def label(text: str) -> str:
    """Printable, and too short to stretch a table or a plot."""
    return printable(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 3] + "...")
