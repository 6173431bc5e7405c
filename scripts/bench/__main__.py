"""Print the benchmarks as Markdown tables: `python -m scripts.bench [NAME ...]`.

A benchmark is a module of this package with a `measure_figures()` that yields `BenchmarkRow`s.
Each runs in its own process, with numpy limited to one thread like its peers.
"""

import compileall
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from testkit.corpus import MissingCorpusError

BENCH_DIRECTORY = Path(__file__).parent


def print_report(name: str) -> None:
    module = import_module(f"scripts.bench.{name}")
    title = (module.__doc__ or name).splitlines()[0].rstrip(".")
    print(f"## {title}\n\n| Measured | Ours | Peer | Ratio |\n| --- | --- | --- | --- |")
    try:
        for row in module.measure_figures():
            cells = row.description, row.result, row.peer, row.ratio
            print(f"| {' | '.join(cells)} |", flush=True)
    except MissingCorpusError:
        print("| The rest needs the corpus: set INSPECTOR_CORPUS | | | |")
    print(flush=True)


def main(names: list[str]) -> int:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    compileall.compile_dir(
        BENCH_DIRECTORY.parent.parent / "inspector", quiet=1
    )  # as an install would
    if len(names) == 1:
        print_report(names[0])
        return 0
    names = names or [
        path.stem
        for path in sorted(BENCH_DIRECTORY.glob("*.py"))
        if "\ndef measure_figures(" in path.read_text("utf-8")
    ]
    return max(subprocess.call([sys.executable, "-m", "scripts.bench", name]) for name in names)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
