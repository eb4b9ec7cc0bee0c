"""A debuginfod server on loopback: `debug_server.py BUILD_ID FILE ANSWER...`.

The requests for that build id get the answers in turn, and then the last one again. Each is a
status, `file`, `slow` (the file, over three seconds), `stall` or `other` (not the file).
"""

import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

build_id, path, *answers = sys.argv[1:]
contents = Path(path).read_bytes() + bytes(1 << 16)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        answer = "404"
        if self.path == f"/buildid/{build_id}/debuginfo":
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
            with open("requests", "a") as log:
                print(answer, file=log)
        body = {"other": b"<html>"}.get(answer, b"" if answer.isdigit() else contents)
        self.send_response(int(answer) if answer.isdigit() else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        step = len(body) // 10 + 1
        for start in range(0, len(body), step):
            self.wfile.write(body[start : start + step])
            if answer == "stall":
                threading.Event().wait()
            time.sleep(0.3 if answer == "slow" else 0)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print("ready", server.server_port, flush=True)
server.serve_forever()
