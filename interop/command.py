"""Runs the binary that $TPROC names."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from reference import Stage


def flags(stages: list[Stage]) -> list[str]:
    return [f"--{name}={json.dumps(options)}" for stage in stages for name, options in stage.items()]


def attempt(*arguments: str | Path, stdin: bytes | None = None) -> subprocess.CompletedProcess[bytes]:
    command = [os.environ["TPROC"], "convert", "--no-sync", *map(str, arguments)]
    print(shlex.join(command))  # pytest shows it if the test fails
    return subprocess.run(command, input=stdin, capture_output=True, timeout=120, check=False)


def convert(*arguments: str | Path, stdin: bytes | None = None) -> bytes:
    done = attempt(*arguments, stdin=stdin)
    if done.returncode:
        pytest.fail(f"exit status {done.returncode}: {done.stderr.decode()[:2000]}")
    return done.stdout


def refusal(*arguments: str | Path, output: Path) -> str:
    """Return the one line of error, having checked that nothing was written."""
    done = attempt(*arguments, "-o", output)
    message = done.stderr.decode()
    assert done.returncode in (1, 2), message
    assert message.count("\n") == 1, message
    assert not output.exists()
    return message
