"""From a video and a folder to a page that is ready to be served."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from werkzeug.serving import BaseWSGIServer

from utopia.detection.open_model import open_model
from utopia.errors import UtopiaError
from utopia.formats.sequences import find_sequences
from utopia.page.documents import Documents
from utopia.page.proposals import Proposer
from utopia.page.server import LOOPBACK, create_app, listen, page_routes, serving
from utopia.page.store import DEFAULT_CLASS, Store, locked
from utopia.page.suggestions import suggest_frames


@dataclass(frozen=True)
class Page:
    address: str
    server: BaseWSGIServer
    documents: Documents


@contextmanager
def open_page(
    source: Path,
    folder: Path,
    classes: list[str] | None = None,
    model: str | None = None,
    port: int | None = None,
    frames: tuple[int | None, int | None] = (None, None),
    device: str | None = None,
) -> Iterator[Page]:
    """Nothing is written until the video, the folder, the port and the model have all proved usable."""
    sequence, *others = find_sequences(source)
    if others:
        raise UtopiaError(
            f"{source} holds {len(others) + 1} videos. Draw on one at a time, each in a folder of its name: "
            f"give {sequence.path} with --out {folder / sequence.name}."
        )
    sequence = sequence.cut(*frames)
    sequence.refuse_lost_frames()  # `adapt` would, after the user's work
    store = Store(folder, sequence)
    with listen(port) as listener:
        names = store.with_classes(classes or [])
        proposer = Proposer(open_model(model, device=device).detector, names) if model else None
        suggested = suggest_frames(sequence, proposer, store.done)
        with locked(folder):
            store.begin(proposer.classes if proposer else names or [DEFAULT_CLASS])
            key, documents = store.key(), Documents(store)
            app = create_app(key, page_routes(documents, suggested, proposer, source, model))
            with serving(app, listener) as server:
                yield Page(f"http://{LOOPBACK}:{listener.getsockname()[1]}/{key}/", server, documents)
