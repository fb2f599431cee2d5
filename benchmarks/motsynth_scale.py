"""Time opening generated labels of MOTSynth's size: first with no index, then with one.

    python benchmarks/motsynth_scale.py [--sequences 768]

At full size it needs 3 GB in the temporary folder, for the index. The label files are links to one file.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from utopia.cli.process import allow_many_open_files
from utopia.formats.seqinfo import format_seqinfo
from utopia.formats.sequences import find_sequences

FRAMES, BOXES_PER_FRAME = 1800, 29


def generate(root: Path, sequences: int) -> None:
    rng, count = np.random.default_rng(0), FRAMES * BOXES_PER_FRAME
    frames, ids = np.divmod(np.arange(count), BOXES_PER_FRAME)
    columns = [frames + 1, ids, rng.integers(10, 900, (count, 4)), np.ones((count, 2)), rng.random((count, 4))]
    np.savetxt(root / "gt.txt", np.column_stack(columns), "%g", ",")
    for index in range(sequences):
        folder = root / "mot_annotations" / f"{index:03d}"
        (folder / "gt").mkdir(parents=True)
        (folder / "gt/gt.txt").symlink_to(root / "gt.txt")
        (folder / "seqinfo.ini").write_text(format_seqinfo(folder.name, FRAMES, 20, (1920, 1080)))


def open_all(title: str, root: Path) -> None:
    """Hold every sequence's labels at once, as a training rank does."""
    allow_many_open_files()
    start, cpu_start = time.perf_counter(), time.process_time()
    sequences = find_sequences(root)
    labels = [sequence.labels() for sequence in sequences]
    frames, boxes = sum(len(sequence.numbers) for sequence in sequences), sum(len(each.objects) for each in labels)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{title}: {frames:,} frames and {boxes:,} boxes in {time.perf_counter() - start:.1f} s "
        f"({time.process_time() - cpu_start:.1f} s of CPU), at most {megabytes:.0f} MB resident"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sequences", type=int, default=768)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["UTOPIA_CACHE"] = f"{folder}/cache"
        generate(Path(folder), options.sequences)
        for title in ("First indexing", "Opening again"):
            process = multiprocessing.get_context("spawn").Process(target=open_all, args=(title, Path(folder)))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
