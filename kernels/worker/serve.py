"""Stays loaded and answers JSON lines: {version, method, params} -> {result} or {error}."""

import json
import os
import sys

from process import exit_at_once, quick_imports

with quick_imports():
    import torch

    from failures import Failure, explain, is_out_of_memory
    from methods import Methods

VERSION = 5


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    with open(sys.argv[1], "w") as log:  # what libraries print must stay out of the replies
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    methods = Methods()
    for request in map(json.loads, sys.stdin):
        try:
            if request["version"] != VERSION:
                raise Failure(f"The worker speaks version {VERSION}. Restart the kernel.")
            with torch.no_grad():
                result = getattr(methods, request["method"])(**request["params"])
            reply = json.dumps({"result": result}, allow_nan=False)
        except Exception as error:
            reply = json.dumps({"error": explain(error), "out_of_memory": is_out_of_memory(error)})
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    main()
    exit_at_once(0)
