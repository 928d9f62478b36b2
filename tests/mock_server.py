"""A stand-in for an OpenAI-compatible server, on loopback."""

import base64
import io
import json
import math
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


def text_of(body):
    return body["messages"][0]["content"][-1]["text"]


def picture_of(body):
    part = body["messages"][0]["content"][0]
    return part.get("image_url") and Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].split(",")[1])))


def completion(text, finish="stop", tokens=None, refusal=None, read=100):
    choice = {"message": {"content": text, "refusal": refusal}, "finish_reason": finish}
    usage = {"prompt_tokens": read, "completion_tokens": 5}
    return 200, {"choices": [choice | {"logprobs": tokens and {"content": tokens}}], "usage": usage}


def error(status, message, **more):
    return status, {"error": {"message": message, **more}}


def left_to_right(body, logprobs=True, after=""):
    """Gives the first person A, the second B, and so on. Each letter has 60%, and one other has 30%."""
    tokens = []
    for name, mark, other in zip(re.findall(r"^(\w+): letter", text_of(body), re.M), "ABCD", "BAAA"):
        top = [{"token": f" {letter}", "logprob": math.log(p)} for letter, p in ((mark, 0.6), (other, 0.3))]
        tokens += [{"token": f"{name}:"}, top[0] | {"top_logprobs": top}, {"token": f"{after}\n"}]
    text = "".join(token["token"] for token in tokens) + "Reason: they stand in that order."
    return completion(text, tokens=tokens if logprobs and body.get("logprobs") else None)


def colour(body):
    picture = picture_of(body)
    return completion("Yellow" if picture and picture.getpixel((0, 0))[0] > 128 else "Green" if picture else "None")


class Mock(ThreadingHTTPServer):
    """`answer` replies to statements and `look` to the rest, unless `gate` has something to say to a request first."""

    request_queue_size = 64

    def __init__(self, answer=left_to_right, look=colour, gate=lambda body: None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.look, self.gate = answer, look, gate
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.received = []  # the headers and the body of each request

    @property
    def statements(self):
        return [body for _, body in self.received if "Which letter" in text_of(body)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.received.append((dict(self.headers), body))
        status, reply, *headers = mock.gate(body) or (mock.answer if "Which letter" in text_of(body) else mock.look)(
            body
        )
        if status is None:
            return  # hangs up
        content = reply.encode() if isinstance(reply, str) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(content)), ("Retry-After-Ms", 1), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving(**behaviour):
    with Mock(**behaviour) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield mock
        finally:
            mock.shutdown()
