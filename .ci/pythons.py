"""Print the oldest and the newest supported Python on this machine, unless it is the version that runs this.

With --newest, print the newest alone, whichever that is.
"""

import os
import subprocess
import sys
from pathlib import Path

OLDEST = (3, 11)
# It fails unless the interpreter is a released CPython that can make a virtual environment.
PROBE = """
import ensurepip, sys
assert sys.implementation.name == "cpython" and sys.version_info.releaselevel == "final" and not sys.abiflags
print(sys.version_info.major, sys.version_info.minor)
"""

pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
found = {sys.version_info[:2]: sys.executable}
for folder in [*map(Path, os.get_exec_path()), *sorted(pyenv.glob("versions/*/bin"))]:
    for python in folder.glob("python3.[0-9][0-9]"):
        probe = subprocess.run([python, "-c", PROBE], capture_output=True, text=True)
        if probe.returncode == 0 and (version := tuple(map(int, probe.stdout.split()))) >= OLDEST:
            found.setdefault(version, str(python))
others = sorted({min(found), max(found)} - {sys.version_info[:2]})
for version in [max(found)] if "--newest" in sys.argv else others:
    print(found[version])
