"""Install the committed project in a new environment outside the checkout, and test it there.

`python -m scripts.check_install` tries a built wheel and then a local git URL. It needs QEMU.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_FIND_ASSETS = (
    "from inspector.core.files import get_resource_path; print(get_resource_path('assets'))"
)


def run_command(directory: Path, *command: str | Path) -> str:
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "PYTHONPATH": ""}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    if result.returncode or "Traceback" in result.stderr:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


def check_installation(directory: Path, bin_directory: Path) -> None:
    inspector, screenshot = bin_directory / "inspector", directory / "window.png"
    assets = Path(run_command(directory, bin_directory / "python", "-c", _FIND_ASSETS))
    if not assets.resolve().is_relative_to(directory):
        sys.exit(f"The installed package reads its assets from {assets}.")
    if not all((assets.parent / page).is_file() for page in ("README.md", "docs/diagnosis.md")):
        sys.exit(f"{assets.parent} lacks the pages of Help → Manual.")
    for arguments in ([], ["demo", "colours", "--step", "4"]):
        run_command(directory, inspector, *arguments, "--screenshot", screenshot)
        screenshot.unlink()
    files = assets / "teaching" / "trailcam.tflite", assets / "teaching" / "scenes" / "fox.jpg"
    # The report's templates are package data, which a wheel could omit.
    run_command(directory, inspector, "report", *files, "--out", directory / "report.html")
    (frame,) = json.loads(run_command(directory, inspector, "emulate", *files, "--json"))["frames"]
    if [box["label"] for box in frame["boxes"]] != ["animal"]:
        sys.exit(f"The emulated board did not find the fox: {frame}")
    version = run_command(directory, inspector, "--version")
    print(f"{version}: the demo, a lesson and the emulator work.")


def main() -> None:
    with tempfile.TemporaryDirectory(suffix=" é") as name:
        directory = Path(name).resolve()
        venv.create(directory / "env", with_pip=True)
        bin_directory = directory / "env" / ("Scripts" if sys.platform == "win32" else "bin")
        pip = bin_directory / "python", "-m", "pip", "install", "--quiet", "--no-compile"
        run_command(directory, sys.executable, "-m", "build", "--outdir", directory, ROOT)
        run_command(directory, *pip, *directory.glob("*.whl"))
        print("From the wheel:", end=" ", flush=True)
        check_installation(directory, bin_directory)
        run_command(directory, *pip, "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
        print("From git:", end=" ", flush=True)
        check_installation(directory, bin_directory)


if __name__ == "__main__":
    main()
