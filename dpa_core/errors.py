"""The one exception that operators see."""


class DpaError(Exception):
    """A refusal. Its message says what is wrong, where, and what to do; no traceback is shown."""
