"""Saved models and scorers: an npz file of plain arrays, with a JSON header."""

import json
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass
from typing import Any, BinaryIO, Literal, cast
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from dpa_core.errors import DpaError
from dpa_core.offset.dictionary import Dictionary
from dpa_core.offset.kernel import Doubles, Floats, Tables
from dpa_core.offset.layout import Side, lay_out
from dpa_core.offset.learner import Learner
from dpa_core.offset.parameters import Parameters, aligned, roomy_table
from dpa_core.offset.settings import FeatureSet, Rates
from dpa_core.offset.trial import Copy, Trial
from dpa_core.offset.tuning import Tuner

FORMAT_VERSION = 2
"""Format 1 has equal sizes, and no tuner."""

_TUNER_SCALARS = ("events", "experience", "resized_at", "day", "credit", "skill", "unsettled")

_PIECE = 2**16
"""The numbers that are read at a time."""

Kind = Literal["model", "scorer"]


@dataclass(frozen=True)
class Archive:
    features: FeatureSet
    structure: dict[str, int]
    parameters: Parameters
    base: Doubles
    """A model's counts of outcomes, or the logit that a scorer made of them."""
    tuner: Tuner | None = None


def write_archive(file: BinaryIO, kind: Kind, archive: Archive) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "features": asdict(archive.features),
        "structure": archive.structure,
    }
    parameters = archive.parameters
    np.savez(
        file,
        allow_pickle=False,
        header=np.array(json.dumps(header, sort_keys=True).encode()),
        entries=parameters.dictionary.entries,
        text=parameters.dictionary.text,
        user=parameters.rows(Side.USER),
        product=parameters.rows(Side.PRODUCT),
        similarity=parameters.rows(Side.SIMILARITY),
        base=archive.base,
        sizes=parameters.layout.sizes,
        salts=parameters.layout.salts,
        **(_tuner_arrays(archive.tuner) if archive.tuner else {}),
    )


def read_archive(file: BinaryIO, kind: Kind) -> Archive:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].item())
            if header["format_version"] > FORMAT_VERSION:
                raise DpaError(
                    f"This OFFSET {kind} was saved in format {header['format_version']}, and this version "
                    f"of dpa reads up to format {FORMAT_VERSION}. Upgrade dpa."
                )
            if header["kind"] != kind:
                raise DpaError(f"This file holds an OFFSET {header['kind']}, where a {kind} is needed.")
            read = [_read_table(cast(ZipFile, arrays.zip), name) for name in Tables._fields]
            tables, used = Tables(*(table for table, _ in read)), [rows for _, rows in read]
            features = FeatureSet(**{side: tuple(names) for side, names in header["features"].items()})
            structure = header["structure"]
            layout = lay_out(features, structure["pair_size"], structure["solo_size"])
            if "sizes" in arrays:
                layout = layout.resized(arrays["sizes"], arrays["salts"])
            if any(tables[side].shape[2] != layout.width(side) for side in Side):
                raise ValueError("its rows have the wrong length")  # the kernel checks no bounds
            dictionary = Dictionary(arrays["entries"], arrays["text"])
            parameters = Parameters(layout, dictionary, tables, used)
            tuner = _read_tuner(arrays) if "tuner" in arrays else None
            return Archive(features, structure, parameters, arrays["base"], tuner)
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise DpaError(
            f"This file is damaged, or is not a saved OFFSET {kind} ({error}). Restore it or train again."
        ) from error


def _read_table(archive: ZipFile, name: str) -> tuple[Floats, int]:
    """With its count of rows. They go straight to their place, so that the model is in memory once."""
    with archive.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        (rows, planes, width), _, _ = np.lib.format.read_array_header_1_0(file)
        if 4 * rows * planes * width != archive.getinfo(f"{name}.npy").file_size - file.tell():
            raise ValueError("a table has the wrong size")
        table = roomy_table(rows, planes, width)
        numbers = table[:rows].reshape(-1)
        for first in range(0, len(numbers), _PIECE):
            numbers[first : first + _PIECE] = np.frombuffer(file.read(4 * _PIECE), np.float32)
    return table, rows


def _tuner_arrays(tuner: Tuner) -> dict[str, NDArray[Any]]:
    """Each copy's arrays are stacked, under `copies_...`."""
    state = {name: getattr(tuner, name) for name in _TUNER_SCALARS}
    state |= {"start": asdict(tuner.start), "rates": asdict(tuner.rates)}
    arrays = {"tuner": np.array(json.dumps(state).encode()), "worth": tuner.worth}
    if trial := tuner.trial:
        learners = [copy.learner for copy in trial.copies]
        arrays |= {
            "trial_sums": trial.sums,
            "trial_events": np.array(trial.events),
            "copies_sums": np.array([copy.sums for copy in trial.copies]),
            "copies_rates": np.array([astuple(learner.rates) for learner in learners]),
            "copies_outcomes": np.array([learner.outcomes for learner in learners]),
            "copies_worth": np.array([learner.worth for learner in learners]),
        }
        for side, name in enumerate(Tables._fields):
            arrays[f"borrowed_{name}"] = trial.borrowed[side]
            arrays[f"copies_{name}"] = np.array([learner.tables[side] for learner in learners])
    return arrays


def _read_tuner(arrays: Mapping[str, NDArray[Any]]) -> Tuner:
    state = json.loads(arrays["tuner"].item())
    scalars = {name: state[name] for name in _TUNER_SCALARS}
    tuner = Tuner(Rates(**state["start"]), Rates(**state["rates"]), arrays["worth"], **scalars)
    if "trial_sums" in arrays:
        stacks = (
            arrays[f"copies_{name}"] for name in ("sums", "rates", "outcomes", "worth", *Tables._fields)
        )
        copies = [
            Copy(Learner(Rates(*rates.tolist()), Tables(*map(aligned, tables)), outcomes, worth), sums)
            for sums, rates, outcomes, worth, *tables in zip(*stacks, strict=True)
        ]
        borrowed = [arrays[f"borrowed_{name}"] for name in Tables._fields]
        tuner.trial = Trial(copies, borrowed, arrays["trial_sums"], int(arrays["trial_events"]))
    return tuner
