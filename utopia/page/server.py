"""The page's web server. It answers only the page itself, at an address that holds a secret."""

import hmac
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
from flask import Blueprint, Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from utopia.errors import UtopiaError
from utopia.page.commands import next_steps
from utopia.page.documents import Conflict, Documents, Name
from utopia.page.frames import FrameReader
from utopia.page.proposals import Proposer
from utopia.page.store import Boxes

LOOPBACK, USUAL_PORT = "127.0.0.1", 8642
MAX_REQUEST_BYTES = 2_000_000
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # frames are private, and stay out of the browser's files
}
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


def create_app(key: str, page: Blueprint) -> Flask:
    """Serve `page` under `/<key>/`."""
    app = Flask(__name__, static_folder=None)
    # Any other host is a web site that has pointed its own name at this machine.
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.register_blueprint(page, url_prefix=f"/{key}")

    @app.before_request
    def refuse_strangers() -> None:
        if not hmac.compare_digest(request.path.split("/")[1].encode(), key.encode()):
            abort(403, "Open the whole address that `utopia label` printed.")
        own = f"http://{request.host}"
        site, mode = (request.headers.get(f"Sec-Fetch-{name}") for name in ("Site", "Mode"))
        is_link = request.method == "GET" and request.endpoint == "page.file" and mode == "navigate"
        if request.headers.get("Origin", own) != own or (site not in (None, "none", "same-origin") and not is_link):
            abort(403, "Other web pages cannot use this one.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(UtopiaError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            message, status = error.description, error.code
        elif isinstance(error, OSError):
            message, status = f"{error.filename or 'The folder'}: {error.strerror}.", 503
        else:
            message, status = str(error), 409 if isinstance(error, Conflict) else 400
        return Response(str(message).encode(errors="replace"), status, mimetype="text/plain")

    return app


def page_routes(
    documents: Documents, suggested: list[int], proposer: Proposer | None, source: Path, model: str | None
) -> Blueprint:
    page = Blueprint("page", __name__)
    files = {path.name: path for path in _STATIC.iterdir() if path.suffix in _TYPES}
    with documents.store() as store:
        sequence = store.sequence
    read_frame = FrameReader(sequence).read

    @page.before_request
    def refuse_other_frames() -> None:
        number = (request.view_args or {}).get("name")
        if isinstance(number, int) and number not in sequence.numbers:
            abort(404, f"{sequence.name} has frames {sequence.first} to {sequence.last}.")

    @page.get("/")
    @page.get("/static/<name>")
    def file(name: str = "index.html") -> Response:
        if name not in files:
            abort(404)
        return Response(files[name].read_bytes(), mimetype=_TYPES[files[name].suffix])

    @page.get("/video")
    def video() -> dict[str, Any]:
        with documents.store() as store:
            frames = {number: [len(each["boxes"]), each["done"]] for number, each in store.frames.items()}
        return dict(
            name=sequence.path.name,
            first=sequence.first,
            last=sequence.last,
            size=sequence.size,
            suggested=suggested,
            hasModel=proposer is not None,
            frames={number: mark for number, mark in frames.items() if number in sequence.numbers},
        )

    @page.get("/frames/<int:name>.jpg")
    def picture(name: int) -> Response:
        jpeg = cv2.imencode(".jpg", read_frame(name), _JPEG)[1].tobytes()
        return Response(jpeg, mimetype="image/jpeg", headers={"Frame-Seconds": f"{sequence.time_of(name):.3f}"})

    @page.get("/frames/<int:name>")
    @page.get("/<any(regions, classes):name>")
    def read(name: Name) -> dict[str, Any]:
        return documents.read(name)

    @page.get("/frames/<int:name>/proposed")
    def proposed(name: int) -> Boxes:
        return proposer.boxes(name, read_frame(name)) if proposer else []

    @page.put("/frames/<int:name>")
    @page.put("/<any(regions, classes):name>")
    def write(name: Name) -> dict[str, str]:
        match request.get_json():
            case {"content": content, "revision": str(revision), "tab": str(tab), "serial": int(serial)}:
                return {"revision": documents.write(name, content, revision, tab, serial)}
        abort(400, "A change needs its content, revision, tab and serial.")

    @page.get("/next")
    def what_next() -> dict[str, Any]:
        with documents.store() as store:
            return {"steps": next_steps(store, source, model), "directory": os.getcwd()}

    return page


def listen(port: int | None) -> socket.socket:
    """A socket on loopback: at `port`, or else at the usual port, or any other if that is taken."""
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        reason = os.strerror(error.errno or 0)
        raise UtopiaError(f"Port {port} cannot be used: {reason}. Choose another, or leave out --port.") from None


@contextmanager
def serving(app: Flask, listener: socket.socket) -> Iterator[BaseWSGIServer]:
    port = listener.getsockname()[1]
    with make_server(LOOPBACK, port, app, threaded=True, request_handler=_Quiet, fd=listener.fileno()) as server:
        yield server


class _Quiet(WSGIRequestHandler):
    def log(self, *_: Any) -> None:  # type: ignore[override]
        """A line for each request would bury the address."""
