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
        # The best validation so far, and its weights. Each checkpoint carries them.
        self.best: dict[str, Any] | None = None
        self._best_weights: dict[str, torch.Tensor] = {}

    def keep_if_best(self, validation: dict[str, Any]) -> None:
        def merit(of: dict[str, Any]) -> tuple[float, float]:
            # Rounded, since as floats 23/48 + 23/48 is not 24/48 + 22/48.
            return round(of.get("decision_accuracy", 0), 10), -of["loss"]

        if self.best is None or merit(validation) >= merit(self.best):
            self.best = validation
            self._best_weights = {
                name: value.data.to("cpu", copy=True) for name, value in self.parameters.items()
            }

    def return_to_best(self) -> None:
        for name, weight in self._best_weights.items():
            self.parameters[name].data.copy_(weight)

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
            if self.best:
                save_file(self._best_weights, draft / "best.safetensors")
                state["best"] = self.best
            (draft / "state.json").write_text(json.dumps(state))
        for old in [other for other in self._newest_first() if other <= path][KEPT:]:
            shutil.rmtree(old)

    def _read_newest(self, notice: Callable[[str], None]) -> tuple[Any, ...] | None:
        for path in self._newest_first():
            try:
                state = json.loads((path / "state.json").read_text())
                weights = load_file(path / "adapter.safetensors")
                best = load_file(path / "best.safetensors") if "best" in state else {}
                return state, weights, load_file(path / "optimizer.safetensors"), best
            except (OSError, ValueError, SafetensorError):
                notice(f"Checkpoint {path.name} is incomplete, so it was passed over.")
        return None

    def restore(self, notice: Callable[[str], None]) -> int:
        """Loads the newest whole checkpoint and returns its step, or 0 if there is none."""
        newest = ranks.from_first(self._read_newest(notice) if ranks.own() == 0 else None)
        if newest is None:
            return 0
        state, weights, moments, best = newest
        self.best = state.get("best")
        self._best_weights = {name: weight.clone() for name, weight in best.items()}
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
