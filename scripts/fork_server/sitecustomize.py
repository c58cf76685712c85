"""Python runs this file as it starts, when this folder is on PYTHONPATH.

A process that is about to run one of the scripts below has server.py run it in a fork instead. It
then only waits, and ends as that fork did. Killing either one kills the other.
"""

import os
import sys

WORKERS = ("serve.py", "train.py", "with_torch.py")
# These need packages or folders that the server's path lacks.
WITH_OWN_PATH = ("to_onnx.py", "convert_hf_to_gguf.py", "tiny.py", "rank_gradient.py")
COMMANDS = ("colab", "kaggle", "jupyter-execute")


def run_in_fork(address: str) -> None:
    """Returns only if no server answers."""
    import json
    import signal
    import socket

    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
            if not server.recv(1):
                return
        except OSError:
            return
        socket.send_fds(server, [b"+"], [0, 1, 2])
        request = {"argv": sys.argv, "cwd": os.getcwd(), "env": dict(os.environ)}
        request["path"] = sys.path if script in WITH_OWN_PATH else []
        server.sendall(json.dumps(request).encode() + b"\n")
        code = int(server.recv(16))
    if code < 0:
        signal.raise_signal(-code)
    os._exit(code)


# Jupyter does without this grammar for checking URLs, which takes seconds to load.
sys.modules["rfc3987_syntax"] = None

script = os.path.basename(sys.argv[0])
# The libraries read HF_HUB_OFFLINE as they are imported, and the server has it set.
offline = os.environ.get("HF_HUB_OFFLINE") == "1"
address = os.environ.get("TEST_FORK_SERVER")
if address and (script in COMMANDS or (script in WORKERS + WITH_OWN_PATH and offline)):
    run_in_fork(address)
