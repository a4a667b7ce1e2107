"""The names of layers, as tproc's table of architectures writes them."""

import re

_NUMBER = re.compile(r"(?:^|(?<=\.)|(?<=\.expert_))\d+(?=\.|$)")


def pattern(name: str) -> str:
    """Write # for the numbers of layers and experts."""
    return _NUMBER.sub("#", name)


def numbers(name: str) -> list[str]:
    return _NUMBER.findall(name)
