"""An S3 server that only moves bytes, and so leaves the machine to its clients, as a distant one would.

It has one bucket, no listing and no checksums, and ignores signatures. Objects stay in memory as the parts they came in.
"""

import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    objects: ClassVar[dict[str, tuple[str, list[bytes]]]] = {}
    uploads: ClassVar[dict[str, dict[int, bytes]]] = {}

    def log_message(self, format: str, *args: object) -> None:
        """Keep quiet."""

    def target(self) -> tuple[str, dict[str, str]]:
        url = urlsplit(self.path)
        return url.path, dict(parse_qsl(url.query, keep_blank_values=True))

    def answer(self, status: int, size: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(size)}).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status: int, xml: str) -> None:
        self.answer(status, len(xml), {})
        if self.command != "HEAD":
            self.wfile.write(xml.encode())

    def do_GET(self) -> None:
        path, query = self.target()
        if "list-type" in query:
            return self.reply(200, "<ListBucketResult/>")
        if path not in self.objects:
            return self.reply(404, "<Error><Code>NoSuchKey</Code></Error>")
        tag, parts = self.objects[path]
        size = sum(len(part) for part in parts)
        first, last = self.headers.get("Range", "0-").removeprefix("bytes=").split("-")
        start, end = int(first), min(int(last or size) + 1, size)
        span = {"Content-Range": f"bytes {start}-{end - 1}/{size}"} if "Range" in self.headers else {}
        self.answer(206 if span else 200, end - start, span | {"ETag": tag})
        for part in parts if self.command == "GET" else []:
            if start < len(part) and end > 0:
                self.wfile.write(memoryview(part)[max(start, 0) : end])
            start, end = start - len(part), end - len(part)
        return None

    do_HEAD = do_GET

    def do_PUT(self) -> None:
        path, query = self.target()
        part = self.rfile.read(int(self.headers["Content-Length"]))
        tag = f'"{uuid.uuid4().hex}"'
        if "uploadId" in query:
            self.uploads[query["uploadId"]][int(query["partNumber"])] = part
        else:
            self.objects[path] = tag, [part]
        self.answer(200, 0, {"ETag": tag})

    def do_POST(self) -> None:
        path, query = self.target()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = uuid.uuid4().hex
        if "uploads" in query:
            self.uploads[name] = {}
            self.reply(200, f"<InitiateMultipartUploadResult><UploadId>{name}</UploadId></InitiateMultipartUploadResult>")
        else:
            parts = self.uploads.pop(query["uploadId"])
            self.objects[path] = f'"{name}"', [parts[number] for number in sorted(parts)]
            self.reply(200, f"<CompleteMultipartUploadResult><ETag>{name}</ETag></CompleteMultipartUploadResult>")


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def start() -> str:
    """Serve on loopback until the process ends, and give the endpoint."""
    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
