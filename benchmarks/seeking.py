"""How long it takes to open an hour's MP4, and to jump to a frame of it.

python -m benchmarks.seeking CLIP.mp4

The hour is the clip repeated without encoding it again, in the temporary folder.
"""

import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

from utopia.formats.sequences import open_sequence

JUMPS = 20


def repeat_for_an_hour(clip: str, path: Path) -> None:
    with av.open(clip) as source, av.open(str(path), "w") as hour:
        stream = source.streams.video[0]
        copy, tick = hour.add_stream_from_template(stream), stream.time_base
        packets = [(bytes(each), each.pts, each.dts, each.is_keyframe) for each in source.demux(stream) if each.size]
        for start in range(0, round(3600 / tick), stream.duration):
            for content, shown, decoded, is_key in packets:
                packet = av.Packet(content)
                packet.stream, packet.time_base, packet.is_keyframe = copy, tick, is_key
                packet.pts, packet.dts = start + shown, start + decoded
                hour.mux(packet)


def main(clip: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        repeat_for_an_hour(clip, path := Path(folder, "hour.mp4"))
        started = time.perf_counter()
        video = open_sequence(path)
        print(f"{video.length:,} frames of {video.size}, opened in {time.perf_counter() - started:.2f} s")
        spans = []
        for number in np.random.default_rng(0).integers(1, video.last, JUMPS).tolist():
            wall, processor = time.perf_counter(), time.process_time()
            video.read_frame(number)
            spans.append((time.perf_counter() - wall, time.process_time() - processor))
        for name, seconds in zip(("clock", "processor"), np.transpose(spans), strict=True):
            print(f"a jump, in {name} seconds: median {np.median(seconds):.2f}, longest {seconds.max():.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
