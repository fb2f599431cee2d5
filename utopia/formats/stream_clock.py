"""One line of time for a stream's frames, across its connections and the jumps of a camera's clock."""

from collections import deque

# A live stream's stamps are believed while they run no further than this ahead of our own clock.
MOST_AHEAD_SECONDS = 10.0
RECENT_FRAMES = 100


class StreamClock:
    """The stream's own stamps give the time between frames, since the network delays some more than others.

    Where they are missing or jump, a live stream goes by when its frames arrive, and any other by its rate.
    """

    def __init__(self, fps: float, is_live: bool) -> None:
        self._step, self._is_live = 1 / fps, is_live
        self._time: float | None = None
        self._stamp: float | None = None
        self._delays: deque[float] = deque(maxlen=RECENT_FRAMES)

    def reconnected(self) -> None:
        """The next stamp has another origin."""
        self._stamp = None

    def time_of(self, stamp: float | None, arrival: float) -> float:
        """Seconds from the first frame, which always rise. `arrival` is on any steady clock."""
        if self._time is None:
            time = 0.0
        else:
            by_clock = arrival - min(self._delays) if self._is_live else self._time + self._step
            time = self._time if stamp is None or self._stamp is None else self._time + stamp - self._stamp
            if time <= self._time or (self._is_live and time > by_clock + MOST_AHEAD_SECONDS):
                time = max(by_clock, self._time + 0.001) if self._is_live else by_clock
        self._time, self._stamp = time, stamp
        self._delays.append(arrival - time)
        return time
