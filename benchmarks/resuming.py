"""What a kill costs `utopia track`: the work that is redone, and whether the files are those of an unbroken run.

python -m benchmarks.resuming SOURCE [any options of utopia track but its outputs]
"""

import filecmp
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KILLED_AT = 0.8
OUTPUTS = {"--out": "tracks.txt", "--render": "tracks.mp4", "--table": "table.csv", "--save-detections": "seen.txt"}


def run(folder: Path, share_of: float | None = None) -> tuple[float, str]:
    """Seconds from the end of start-up, and the messages. It is killed after `KILLED_AT` of so many seconds."""
    outputs = [part for flag, name in OUTPUTS.items() for part in (flag, str(folder / name))]
    # The lock is taken once the model and the source are open.
    lock = folder / "tracks.txt.unfinished/lock"
    lock.unlink(missing_ok=True)
    command = [sys.executable, "-m", "utopia", "track", *sys.argv[1:], *outputs]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        while process.poll() is None and not lock.exists():
            time.sleep(0.01)
        began = time.perf_counter()
        try:
            messages = process.communicate(timeout=share_of and KILLED_AT * share_of)[0]
        except subprocess.TimeoutExpired:
            process.kill()
            return time.perf_counter() - began, ""
    if process.returncode or share_of:
        sys.exit(messages if process.returncode else "The run was over before the kill. Give a longer source.")
    return time.perf_counter() - began, messages


def main() -> None:
    if len(sys.argv) < 2 or "--help" in sys.argv:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        whole, killed = Path(name, "whole"), Path(name, "killed")
        unbroken, _ = run(whole)
        before, _ = run(killed, unbroken)
        after, messages = run(killed)
        kept = re.search(r"after the ([\d,]+) frames", messages)
        names = {path.name for folder in (whole, killed) for path in folder.iterdir()}
        same, *_ = filecmp.cmpfiles(whole, killed, names, shallow=False)
    print(f"unbroken {unbroken:.1f} s; killed after {before:.1f} s with {kept[1] if kept else 0} frames kept")
    print(f"the rest {after:.1f} s; redone {before + after - unbroken:.1f} s; identical files: {set(same) == names}")


if __name__ == "__main__":
    main()
