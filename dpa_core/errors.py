"""The exceptions that operators see."""


class DpaError(Exception):
    """A refusal. Its message says what is wrong, where, and what to do; no traceback is shown."""


class Unavailable(DpaError):
    """A service did not answer. Unlike other refusals, it is worth trying again."""
