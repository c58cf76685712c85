"""Starts Deno's kernel and passes Jupyter's messages to and from it, with the rules of cells.py."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

import zmq
from jupyter_client.session import Session

from cells import Cells, Message, plain_error

# The control and heartbeat channels go straight to Deno.
CHANNELS = {
    "shell": (zmq.ROUTER, zmq.DEALER),
    "stdin": (zmq.ROUTER, zmq.DEALER),
    "iopub": (zmq.PUB, zmq.SUB),
}
POLL_SECONDS = 0.1


def free_port(taken: list[Any]) -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := probe.getsockname()[1]) not in taken:
                return port


class Relay:
    def __init__(self, connection: dict[str, Any]) -> None:
        self.session = Session(key=connection["key"].encode())
        self.to_jupyter, self.to_deno = {}, {}
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        inner = dict(connection)
        for name, (outer_type, inner_type) in CHANNELS.items():
            port = f"{name}_port"
            self.to_jupyter[name] = context.socket(outer_type)
            self.to_jupyter[name].bind(f"tcp://{connection['ip']}:{connection[port]}")
            inner[port] = free_port(list(inner.values()))
            self.to_deno[name] = context.socket(inner_type)
            # Deno asks for input at the identity that sent the cell.
            self.to_deno[name].identity = b"relay"
            self.to_deno[name].connect(f"tcp://{connection['ip']}:{inner[port]}")
        self.to_deno["iopub"].subscribe(b"")
        command = ["deno", "jupyter", "--quiet", "--kernel", "--conn", "/dev/stdin"]
        self.deno = subprocess.Popen(command, stdin=subprocess.PIPE, text=True)
        assert self.deno.stdin
        with self.deno.stdin as pipe:  # and not a file, since it holds the key
            json.dump(inner, pipe)
        self.cells = Cells(self)

    def run(self, cell: Message) -> None:
        self.to_deno["shell"].send_multipart(cell["frames"])

    def interrupt(self) -> None:
        self.deno.send_signal(signal.SIGINT)

    def tell(self, cell: Message, line: str) -> None:
        self.publish(cell, "stream", {"name": "stderr", "text": f"{line}\n"})

    def skip(self, cell: Message) -> None:
        self.publish(cell, "status", {"execution_state": "busy"})
        shell, reply = self.to_jupyter["shell"], {"status": "aborted"}
        self.session.send(shell, "execute_reply", reply, parent=cell, ident=cell["route"])
        self.publish(cell, "status", {"execution_state": "idle"})

    def publish(self, parent: Message, kind: str, content: dict[str, Any]) -> None:
        self.session.send(self.to_jupyter["iopub"], kind, content, parent=parent)

    def read(self, channel: zmq.Socket) -> Message:
        frames = channel.recv_multipart()
        route, parts = self.session.feed_identities(frames)
        return {**self.session.deserialize(parts), "route": route, "frames": frames}

    def from_jupyter(self, name: str) -> None:
        try:
            message = self.read(self.to_jupyter[name])
        except (ValueError, TypeError):  # not signed with the key
            return
        if message["msg_type"] == "execute_request":
            self.cells.add(message)
        else:
            self.to_deno[name].send_multipart(message["frames"])

    def from_deno(self, name: str) -> None:
        message = self.read(self.to_deno[name])
        if message["msg_type"] == "error":
            self.publish(message["parent_header"], "error", plain_error(message["content"]))
        else:
            self.to_jupyter[name].send_multipart(message["frames"])
        if message["msg_type"] == "execute_reply":
            self.cells.finish(failed=message["content"]["status"] != "ok")

    def serve(self) -> int:
        jupyter = os.getppid()
        signal.signal(signal.SIGINT, lambda *_: self.cells.stop())
        channels = [self.to_jupyter["shell"], self.to_jupyter["stdin"], *self.to_deno.values()]
        while (code := self.deno.poll()) is None:
            if os.getppid() != jupyter:
                # Its terminal was closed. The group holds this kernel, and no training job.
                os.killpg(os.getpid(), signal.SIGKILL)
            ready, _, _ = zmq.select(channels, [], [], POLL_SECONDS)
            for name in CHANNELS:
                if self.to_jupyter[name] in ready:
                    self.from_jupyter(name)
                if self.to_deno[name] in ready:
                    self.from_deno(name)
            self.cells.tick()
        return code


if __name__ == "__main__":
    # At once, since ZeroMQ would wait to deliver what a closed page never read.
    os._exit(Relay(json.loads(Path(sys.argv[1]).read_text())).serve())
