"""Runs clang-tidy on the C++ files under src and tests/cpp, on all cores.

    python tools/tidy.py BUILD_FOLDER

A file that passed is not checked again until it, a header of ours that it includes, its flags or
the checks change.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_FOLDERS = (ROOT / "src", ROOT / "tests" / "cpp")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnxsmith" / "tidy"
# What decides the checks, and the versions of the other headers.
SETTINGS = (".clang-tidy", "requirements-dev.txt", "cmake/Dependencies.cmake")


@functools.cache
def includes(path: Path) -> list[Path]:
    names = re.findall(r'^#\s*include "(.+?)"', path.read_text(), re.MULTILINE)
    candidates = (folder / name for name in names for folder in (path.parent, *INCLUDE_FOLDERS))
    return [candidate for candidate in candidates if candidate.is_file()]


def flags_of(command: str) -> list[str]:
    """Those that give the code its meaning. The precompiled header would hide missing includes."""
    words = shlex.split(command)
    return [
        word
        for previous, word in itertools.pairwise(words)
        if previous == "-isystem" or re.match(r"-D|-I|-isystem|-std|-W(?!invalid-pch)", word)
    ]


def fingerprint(source: Path, command: str) -> str:
    files = [source]
    for path in files:
        files += [header for header in includes(path) if header not in files]
    flags = [flag for flag in flags_of(command) if flag.startswith(("-D", "-W", "-std"))]
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    for path in (*files, *(ROOT / name for name in SETTINGS)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def check(entry: dict[str, str]) -> bool:
    source = Path(entry["file"])
    stamp = CACHE / fingerprint(source, entry["command"])
    if stamp.exists():
        return True
    command = ["clang-tidy", "--quiet", str(source), "--", *flags_of(entry["command"])]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1])
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if any(Path(entry["file"]).is_relative_to(folder) for folder in INCLUDE_FOLDERS)
    ]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, entries))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
