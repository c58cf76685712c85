"""What the set-up cell of a Colab or Kaggle notebook runs, once it has cloned the repository."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from IPython import get_ipython

from drive_copy import DriveCopy, noting_starter_files
from environment import UV, install_beside_torch, installed
from typescript import PlainError, TypeScriptKernel

SOURCE = Path(__file__).parents[2]
PROJECT = Path("course").absolute()
MOUNT = Path("drive").absolute()

# What the last set-up left running.
running = ExitStack()


def install_deno() -> None:
    """Makes Tooltutor's Python environment, as one that sees the machine's packages."""
    folder = Path(os.environ.setdefault("TOOLTUTOR_HOME", str(SOURCE / "work")), "python")
    if not (folder / "bin/deno").exists():
        print("Installing Deno and the course's libraries.", flush=True)
        pins = (SOURCE / "kernels/deno/requirements.txt").read_text().split()
        wanted = [UV, *(pin for pin in pins if pin.startswith("deno=="))]
        flags = ["--quiet", "--ignore-installed", "--disable-pip-version-check"]
        install_beside_torch(folder, str(folder / "bin/python"), [*flags, *wanted])
    if installed("torch"):
        os.environ["TOOLTUTOR_TORCH"] = "host"
    os.environ["PATH"] = f"{folder}/bin:{SOURCE}/bin:{os.environ['PATH']}"
    os.environ["JUPYTER_PATH"] = str(SOURCE)


def gpu_name() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    answer = subprocess.run(command, capture_output=True, text=True)
    return "" if answer.returncode else answer.stdout.strip()


def mount_drive() -> bool:
    try:
        from google.colab import drive

        drive.mount(str(MOUNT))
    except Exception as error:  # the student declined, or this is not Colab
        print(f"Google Drive could not be mounted ({error}), so your work ends with this machine.")
        return False
    return True


def unfinished(line: str, cell: str) -> None:
    raise PlainError("The set-up did not finish. Run the set-up cell at the top again.")


def set_up(preset: str, keep_on_drive: bool, drive_folder: str) -> None:
    """Running it again starts a new TypeScript kernel, and keeps the project."""
    shell = get_ipython()
    shell.register_magic_function(unfinished, "cell", "ts")
    running.close()
    gpu = gpu_name()
    init = ["--config", f"{SOURCE}/deno.json", f"{SOURCE}/lib/cli/init_main.ts", "init"]
    if not (PROJECT / "config.yaml").exists():
        init += ["--preset", preset if preset != "auto" else "t4" if gpu else "quick"]
    try:
        install_deno()
        command = ["deno", "run", "-qA", *init, "--path", str(PROJECT)]
        with noting_starter_files(PROJECT):
            subprocess.run(command, check=True, capture_output=True, text=True)
    except subprocess.CalledProcessError as error:
        cause = error.stderr or "PyPI did not serve Deno. Check that the internet is on."
        raise PlainError(f"{cause}\nThen run this cell again.") from None
    if keep_on_drive and mount_drive():
        copy = DriveCopy(PROJECT, MOUNT / "MyDrive/tooltutor" / drive_folder)
        running.callback(copy.close)
        print(f"Your jobs and files are copied to tooltutor/{drive_folder} on your Drive.")
    kernel = TypeScriptKernel(PROJECT)
    running.callback(kernel.close)
    prepare = json.dumps((SOURCE / "scripts/colab/prepare.ts").as_uri())
    kernel.run(f"await (await import({prepare})).prepare(...{json.dumps([preset, gpu])});")
    shell.register_magic_function(lambda line, cell: kernel.run(cell), "cell", "ts")
