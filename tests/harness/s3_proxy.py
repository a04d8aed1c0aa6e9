"""A loopback proxy in front of a real S3 server, which misbehaves on request."""

import http.client
import threading
from collections import deque
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def refuse(status, code):
    """Answer with an S3 error, and pass nothing on."""
    body = f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()
    return lambda request: request.answer(status, {}, body)


def forward(request):
    request.answer(*request.upstream())


def cut_before(request):
    request.close_connection = True


def cut_after(request):
    """The server acts on the request, and its answer is lost."""
    request.upstream()
    request.close_connection = True


def cut_body(request):
    status, headers, body = request.upstream()
    request.answer(status, headers, body, send=len(body) // 2)
    request.close_connection = True


def refuse_checksums(request):
    """As stores do that predate trailers and the x-amz-checksum headers."""
    offending = [name for name in request.headers if "checksum" in name.lower()]
    if offending or "x-amz-trailer" in request.headers:
        refuse(501, "NotImplemented")(request)
    else:
        forward(request)


def without_conditions(server):
    """As Google Cloud Storage: a put's conditions are ignored, and deleting nothing is a 404."""
    client = server.client()

    def behaviour(request):
        key = unquote(request.path).removeprefix("/lab/")
        if request.command == "PUT" and _has_conditions(request):
            written = client.put_object(Bucket="lab", Key=key, Body=request.body)
            request.answer(200, {"ETag": written["ETag"]}, b"")
        elif (
            request.command == "DELETE"
            and not client.list_objects_v2(Bucket="lab", Prefix=key)["KeyCount"]
        ):
            refuse(404, "NoSuchKey")(request)
        else:
            forward(request)

    return behaviour


def refuse_conditions(request):
    (refuse(501, "NotImplemented") if _has_conditions(request) else forward)(request)


def refuse_quoted_tags(request):
    """As Ceph's Reef release, which compares If-Match with an ETag that has no quotes."""
    quoted = '"' in request.headers.get("If-Match", "")
    (refuse(412, "PreconditionFailed") if quoted else forward)(request)


def _has_conditions(request):
    return "If-Match" in request.headers or "If-None-Match" in request.headers


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path))
        try:
            behaviour = self.server.script.popleft()
        except IndexError:
            behaviour = self.server.otherwise
        behaviour(self)

    do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = handle_any

    def upstream(self):
        connection = http.client.HTTPConnection(self.server.upstream, timeout=60)
        connection.request(self.command, self.path, self.body, dict(self.headers))
        response = connection.getresponse()
        answer = response.status, dict(response.headers), response.read()
        connection.close()
        return answer

    def answer(self, status, headers, body, send=None):
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in {"content-length", "transfer-encoding"}:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:send])


@contextmanager
def s3_proxy(endpoint_url):
    """A request is noted in `.seen`, and meets the next of `.script` or else `.otherwise`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Request) as proxy:
        proxy.upstream = urlsplit(endpoint_url).netloc
        proxy.url = f"http://127.0.0.1:{proxy.server_port}"
        proxy.script, proxy.otherwise, proxy.seen = deque(), forward, []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
