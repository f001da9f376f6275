"""Running Python in a process of its own, as a user would."""

import subprocess
import sys


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
