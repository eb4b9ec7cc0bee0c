"""A client of the agent that is written from docs/agent.md alone."""

import json
import os
import socket


class Caller:
    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(os.environ["SAMPLER_SOCKET"])
        self.replies = self.socket.makefile("rb")

    def send(self, request, **fields):
        self.socket.sendall(json.dumps({"request": request, **fields}).encode() + b"\n")

    def receive(self):
        reply = json.loads(self.replies.readline())
        self.recording = self.replies.read(reply.get("bytes", 0))
        return reply

    def ask(self, request, **fields):
        self.send(request, **fields)
        return self.receive()


def show(reply):
    print(json.dumps(reply), flush=True)
