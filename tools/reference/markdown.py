from collections.abc import Iterable, Sequence


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> str:
    """Leaves out the columns that no row fills. With no rows, it is empty."""
    cells = [[one_line(cell).replace("|", r"\|") for cell in row] for row in rows]
    filled = [column for column in range(len(header)) if any(row[column] for row in cells)]
    lines = [header, ["---"] * len(header), *cells] if cells else []
    return "\n".join(f"| {' | '.join(line[column] for column in filled)} |" for line in lines)
