"""Scores replies with bfcl-eval's own decoder and checker, for bfcl_parity.ts.

Its arguments are the BFCL data folder and a JSON Lines file of {id, category, reply}.
"""

import importlib.abc
import importlib.machinery
import json
import sys
from functools import cache
from pathlib import Path
from unittest.mock import MagicMock

# The package imports every vendor's client, and scoring uses none of them.
UNUSED = (
    "anthropic boto3 cohere datamodel_code_generator dotenv google httpx mistralai numpy openai "
    "pandas qwen_agent requests tenacity tqdm writerai"
)
MODEL = "Qwen/Qwen3-0.6B-FC"


class UnusedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        if name.split(".")[0] in UNUSED.split():
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return MagicMock(__path__=[], __spec__=spec)

    def exec_module(self, module):
        pass


@cache
def rows_by_id(folder, category):
    (path,) = folder.glob(f"BFCL_v?_{category}.json")
    return {row["id"]: row for row in map(json.loads, path.read_text("utf-8").strip().split("\n"))}


def main():
    sys.meta_path.append(UnusedModules())
    from bfcl_eval.constants.enums import Language, ReturnFormat
    from bfcl_eval.eval_checker import eval_runner
    from bfcl_eval.model_handler.local_inference.qwen_fc import QwenFCHandler

    handler = object.__new__(QwenFCHandler)  # its constructor would connect to a model
    data = Path(sys.argv[1])

    def verdict(id, category, reply):
        row = rows_by_id(data, category)[id]
        if "relevance" in category:
            score = eval_runner._evaluate_single_relevance_entry
            return score(handler, id, reply, row, MODEL, category)
        truth = rows_by_id(data / "possible_answer", category)[id]["ground_truth"]
        score = eval_runner._evaluate_single_ast_entry
        python = Language.PYTHON, ReturnFormat.PYTHON
        try:
            return score(handler, id, reply, truth, row, MODEL, category, *python)
        except (AttributeError, TypeError) as error:
            return {"valid": False, "error": repr(error), "crashed": True}

    with open(sys.argv[2], encoding="utf-8") as lines:
        verdicts = [verdict(**json.loads(line)) for line in lines]
    keys = ("valid", "error", "crashed")
    print(json.dumps([{key: found.get(key) for key in keys} for found in verdicts]))


if __name__ == "__main__":
    main()
