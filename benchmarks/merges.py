"""Ways to merge 16 partitions' models, on simulated streams and without Spark. Tuning is off.

python -m benchmarks.merges [--events N]
"""

import argparse
import io

from benchmarks.planted import Stream, planted
from dpa_core.offset.merging import merge
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.replica import Replica
from dpa_core.offset.settings import OffsetSettings
from dpa_core.partitioned.rounds import cut_step
from dpa_core.partitioned.settings import SparkSettings

PARTITIONS = 16
RULES = {"mean": 1e9, "sum, damped as by AdaGrad": 1e-9, "ours": 1.0}
"""Each is the one merge, with this many times the crowding."""


def lift(stream: Stream, rounds: list[tuple[int, int]], caution: float) -> float:
    settings = OffsetSettings()
    model = OffsetModel(stream.features, settings)
    for first, last in rounds:
        model.save(start := io.BytesIO())
        replicas = [
            Replica.of(io.BytesIO(start.getvalue()), settings, settings.rates) for _ in range(PARTITIONS)
        ]
        for number, replica in enumerate(replicas):
            own = slice(first + number, last, PARTITIONS)
            replica.learn(stream.frame[own], stream.labels[own])
        crowding = 1 + sum(replica.uses for replica in replicas) / (last - first)
        merge(model, (replica.progress() for replica in replicas), settings.rates, caution * crowding)
    return stream.lift_of(model.scorer().score(stream.frame[-stream.held_out :]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=300_000)
    events = parser.parse_args().events
    for name, stream in {"steady": planted(events, 1), "shifting": planted(events, 2, shift=True)}.items():
        total, alone = events - stream.held_out, stream.lift(tune=False)
        short = [cut[:2] for cut in cut_step(total, 0, SparkSettings(partitions=PARTITIONS), tune=False)]
        print(f"{name}: one process has a lift of {alone:.4f}. Shares of it, in 1 round and in {len(short)}:")
        for rule, caution in RULES.items():
            if name == "steady" or rule == "ours":
                shares = (lift(stream, rounds, caution) / alone for rounds in ([(0, total)], short))
                print(f"  {rule}:", ", ".join(f"{share:.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
