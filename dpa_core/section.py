"""The base of every table in `dpa.toml` and in mapping files."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Section(BaseModel):
    """Unknown keys are errors, and each field's docstring is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def describe_mistakes(error: ValidationError) -> str:
    """Each mistake with its dotted key, for a message to the person who wrote the file."""
    return "; ".join(
        f"{'.'.join(map(str, mistake['loc']))}: "
        + ("unknown key; check its spelling" if mistake["type"] == "extra_forbidden" else mistake["msg"])
        for mistake in error.errors()
    )
