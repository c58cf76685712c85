"""Gives another machine the worker's packages and the base model, and writes down where they are.

As a script: environment.py HOME ANSWER_FILE [MODEL REVISION]
"""

import fcntl
import hashlib
import json
import os
import site
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
UV = "uv==0.13.15"
MODEL_FILES = ["config.json", "generation_config.json", "model*.safetensors*"]
DOWNLOAD = """
import sys
from huggingface_hub import snapshot_download
try:
    print(snapshot_download(sys.argv[1], revision=sys.argv[2], allow_patterns=sys.argv[3:]))
except Exception as error:
    sys.exit(" ".join(str(error).split()))
"""


def installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def ensure_python(home: Path) -> str:
    """A Python with the worker's packages. The machine's PyTorch stays, as it fits the driver."""
    pins = dict(line.split("==") for line in REQUIREMENTS.read_text().split())
    own_torch = installed("torch")
    if own_torch:
        pins["torch"] = own_torch
    if all(installed(package) == version for package, version in pins.items()):
        return sys.executable
    wanted = [f"{package}=={version}" for package, version in pins.items()]
    name = hashlib.sha256(repr([sys.executable, sys.version, wanted]).encode()).hexdigest()[:12]
    folder = home / f"python-{name}"
    python = str(folder / "bin/python")
    home.mkdir(parents=True, exist_ok=True)
    with (home / "python.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            print(f"Installing the worker's packages into {folder}.", flush=True)
            (install_beside_torch if own_torch else install_afresh)(folder, python, wanted)
            (folder / "ready").touch()
    return python


def install_beside_torch(folder: Path, python: str, wanted: list[str]) -> None:
    """The new environment sees this one's packages, and changes none of them."""
    venv.create(folder, clear=True, symlinks=True, with_pip=not installed("pip"))
    own = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        own = [site.getusersitepackages(), *own]  # in Python's own order
    packages = sysconfig.get_path("purelib", "venv", {"base": str(folder)})
    Path(packages, "host.pth").write_text("\n".join(own) + "\n")
    subprocess.run([python, "-m", "pip", "install", "--progress-bar=off", *wanted], check=True)


def install_afresh(folder: Path, python: str, wanted: list[str]) -> None:
    venv.create(folder, clear=True, symlinks=True, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", UV], check=True)
    install = [python, "-m", "uv", "pip", "install", "--python", python, *wanted]
    if subprocess.run([*install, "--torch-backend=auto"]).returncode:
        print("PyTorch's own index did not serve, so the default build is installed.", flush=True)
        subprocess.run(install, check=True)


def download(python: str, model: str, revision: str) -> str:
    print(f"Fetching {model}.", flush=True)
    env = {**os.environ, "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    command = [python, "-c", DOWNLOAD, model, revision, *MODEL_FILES]
    return subprocess.check_output(command, env=env, text=True).splitlines()[-1]


if __name__ == "__main__":
    home, answer, *model = sys.argv[1:]
    try:
        python = ensure_python(Path(home).absolute())
        weights = download(python, *model) if model else None
    except subprocess.CalledProcessError:
        sys.exit(1)  # the program has said why, and a traceback would bury that
    Path(answer).write_text(json.dumps({"python": python, "weights": weights}))
