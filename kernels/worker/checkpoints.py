"""Saves and restores the adapter, the optimizer and the scaler, without pickle."""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

import ranks
from job_folder import whole_folder
from loading import trainable

KEPT = 2


class Checkpoints:
    def __init__(
        self, folder: Path, model: Any, optimizer: torch.optim.Optimizer, scaler: Any
    ) -> None:
        self.folder = folder
        self.parameters = trainable(model)
        self.optimizer = optimizer
        self.scaler = scaler

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("step-*"), reverse=True)

    def save(self, step: int) -> None:
        moments = {
            f"{index}.{name}": value
            for index, state in self.optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }
        path = self.folder / f"step-{step:07d}"
        with whole_folder(path) as draft:
            weights = {name: value.data for name, value in self.parameters.items()}
            save_file(weights, draft / "adapter.safetensors")
            save_file(moments, draft / "optimizer.safetensors")
            state = {"step": step, "scaler": self.scaler.state_dict()}
            (draft / "state.json").write_text(json.dumps(state))
        for old in [other for other in self._newest_first() if other <= path][KEPT:]:
            shutil.rmtree(old)

    def _read_newest(self, notice: Callable[[str], None]) -> tuple[Any, Any, Any] | None:
        for path in self._newest_first():
            try:
                state = json.loads((path / "state.json").read_text())
                weights = load_file(path / "adapter.safetensors")
                return state, weights, load_file(path / "optimizer.safetensors")
            except (OSError, ValueError, SafetensorError):
                notice(f"Checkpoint {path.name} is incomplete, so it was passed over.")
        return None

    def restore(self, notice: Callable[[str], None]) -> int:
        """Loads the newest whole checkpoint and returns its step, or 0 if there is none."""
        newest = ranks.from_first(self._read_newest(notice) if ranks.own() == 0 else None)
        if newest is None:
            return 0
        state, weights, moments = newest
        for name, parameter in self.parameters.items():
            parameter.data.copy_(weights[name])
        by_parameter: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in moments.items():
            index, name = key.split(".")
            by_parameter[int(index)][name] = value.clone()
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": by_parameter})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        return int(state["step"])
