"""How well the limits inferred from one seed predict where another seed's single-operator cases are placed.

python benchmarks/limits.py                 # compiles `nightly` with seeds 0 and 1
python benchmarks/limits.py RUN OTHER_RUN   # uses two runs that exist
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from opconform.reports.limits import predict_placed
from opconform.reports.report import load_report
from opconform.reports.sheet import SEQUENCES, is_placed, is_turned_down


def compile_nightly(seed: int, folder: Path) -> Path:
    options = ["--plan", "nightly", "--npu", "ethos-u55-128", "--target", "none", "--shrink-time", "0"]
    command = [sys.executable, "-m", "opconform", "run", *options, "--seed", str(seed), "--out", str(folder)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
    return folder


def measure(taught: Path, tested: Path) -> None:
    first, second = load_report([taught]), load_report([tested])
    for sheet, other in zip(first.sheets, second.sheets, strict=True):
        tally: Counter[str] = Counter()
        misses: Counter[str] = Counter()
        for op in other.by_row.keys() - {SEQUENCES}:
            limits = first.limits(sheet, op)
            for record in other.by_row[op]:
                if is_placed(record) or is_turned_down(record):
                    predicted = predict_placed(
                        limits, record.nodes[0].traits | {"dtype": record.nodes[0].dtype}
                    )
                    tally.update(cases=1, turned_down=is_turned_down(record))
                    tally.update(overclaimed=predicted and not is_placed(record))
                    misses[op] += predicted != is_placed(record)
        cases = tally["cases"]
        print(f"{sheet.column.build}, {sheet.column.npu}: {cases:,} cases of another seed")
        print(f"  predicted right: {1 - misses.total() / cases:.2%}")
        print(f"  a guess of 'always on the NPU': {1 - tally['turned_down'] / cases:.2%}")
        print(f"  wrong: {misses.total()}, of which {tally['overclaimed']} were promised the NPU")
        print("  most misses:", ", ".join(f"{op} {count}" for op, count in (+misses).most_common(8)))
        for op in ("CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN"):
            lines = [limit.brief for limit in first.limits(sheet, op)]
            print(f"  {op}: {len(lines)} lines, {sum(len(line.split()) for line in lines)} words")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        given = [Path(argument) for argument in sys.argv[1:]]
        measure(*given or [compile_nightly(seed, Path(scratch, str(seed))) for seed in (0, 1)])
