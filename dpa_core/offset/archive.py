"""Saved models and scorers: an npz file of plain arrays, with a JSON header."""

import json
from dataclasses import asdict, dataclass
from typing import BinaryIO, Literal
from zipfile import BadZipFile

import numpy as np

from dpa_core.errors import DpaError
from dpa_core.offset.dictionary import Dictionary
from dpa_core.offset.kernel import Doubles, Floats, Tables
from dpa_core.offset.layout import Side, lay_out
from dpa_core.offset.parameters import Parameters, new_table
from dpa_core.offset.settings import FeatureSet

FORMAT_VERSION = 1

Kind = Literal["model", "scorer"]


@dataclass(frozen=True)
class Archive:
    features: FeatureSet
    structure: dict[str, int]
    parameters: Parameters
    base: Doubles
    """A model's counts of outcomes, or the logit that a scorer made of them."""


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
            tables = Tables(*(_aligned(arrays[name]) for name in Tables._fields))
            features = FeatureSet(**{side: tuple(names) for side, names in header["features"].items()})
            structure = header["structure"]
            layout = lay_out(features, structure["pair_size"], structure["solo_size"])
            if any(tables[side].shape[2] != layout.width(side) for side in Side):
                raise ValueError("its rows have the wrong length")  # the kernel checks no bounds
            dictionary = Dictionary(arrays["entries"], arrays["text"])
            parameters = Parameters(dictionary, tables, [len(table) for table in tables])
            return Archive(features, structure, parameters, arrays["base"])
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise DpaError(
            f"This file is damaged, or is not a saved OFFSET {kind} ({error}). Restore it or train again."
        ) from error


def _aligned(saved: Floats) -> Floats:
    table = new_table(*saved.shape)
    table[:] = saved
    return table
