"""Seeded random stages that suit a tensor, for the sweep and the interop tests."""

import math
from random import Random

from reference import CODE_RANGE, FLOATS, INTEGERS, Options, Shape

LAYOUT = ("reverse", "transpose", "slice", "reshape")


def axis(rng: Random, rank: int) -> int:
    return rng.randrange(-rank, rank)


def reverse(rng: Random, shape: Shape) -> Options:
    if not shape or rng.random() < 0.1:
        return {}
    axes = [axis(rng, len(shape)) for _ in range(rng.choice((1, 1, 2, 3)))]
    return {"axes": axes} | ({"innermost_first": True} if rng.random() < 0.15 else {})


def transpose(rng: Random, shape: Shape) -> Options:
    return {"axes": rng.sample(range(len(shape)), len(shape))} if len(shape) > 2 and rng.random() < 0.9 else {}


def crop(rng: Random, shape: Shape) -> Options:
    """Slice one or two axes, keeping the rank and a good part of the elements."""
    items = [":"] * len(shape)
    for a in rng.choices(range(len(shape)), k=2):
        edge = shape[a] // 8
        items[a] = rng.choice((f"{edge}:", f":{shape[a] - edge}", "::2", "::-1", "::-2", "::3"))
    return {"index": f"[{', '.join(items)}]"}


def any_index(rng: Random, shape: Shape) -> Options:
    """Use all of NumPy's basic indexing."""

    def item(n: int) -> str:
        if n and rng.random() < 0.2:
            return str(rng.randrange(-n, n))
        step = rng.choice((1, 1, 1, -1, -1, 2, -2, 3, 4))
        ends = [rng.randint(0, n // 2) - rng.choice((0, n)), rng.randint(n // 2, n + 2)][:: 1 if step > 0 else -1]
        return ":".join([*(rng.choice(("", str(end))) for end in ends), str(step)])

    items = [item(n) for n in shape]
    start = rng.randint(0, len(items))
    if rng.random() < 0.4:
        items[start : rng.randint(start, len(items))] = ["..."]
    if not items or rng.random() < 0.2:
        items.insert(rng.randint(0, len(items)), "None")
    return {"index": f"[{', '.join(items)}]"}


def reshape(rng: Random, shape: Shape) -> Options:
    """Merge two neighbouring axes, split one, or both."""
    extents = list(shape) or [1]
    if len(extents) > 1 and rng.random() < 0.7:
        a = rng.randrange(len(extents) - 1)
        extents[a : a + 2] = [extents[a] * extents[a + 1]]
    if tuple(extents) == shape or rng.random() < 0.4:
        a = rng.randrange(len(extents))
        factor = rng.choice([d for d in range(2, 65) if extents[a] % d == 0] or [1])
        extents[a : a + 1] = rng.sample([factor, extents[a] // factor], 2)
    if math.prod(extents) and rng.random() < 0.3:
        extents[rng.randrange(len(extents))] = -1
    return {"shape": extents}


def cast(rng: Random, source: str, to: str, of_codes: bool = False) -> Options:
    if source not in FLOATS or to not in INTEGERS:
        return {"to": to}
    if rng.random() < 0.4:
        return {"to": to, "rounding": rng.choice(("even", "away"))}
    return {"to": to} | ({"rounding": "zero"} if of_codes else {})


def blocking(rng: Random, shape: Shape, extents: Shape) -> Options:
    if not shape:
        return {}
    block = [rng.choice(extents) for _ in shape[-2:]]
    choices: list[Options] = [{}, {"axis": axis(rng, len(shape))}, {"group": rng.choice(extents)}, {"block": block}]
    return rng.choice(choices)


def parameters(rng: Random, shape: Shape, code: str) -> Options:
    """Give a scale and a zero point, for the tensor or along a short axis."""
    short = [a for a, n in enumerate(shape) if 1 < n <= 64]
    options: Options = {"axis": rng.choice(short)} if short and rng.random() < 0.5 else {}
    count = shape[options["axis"]] if options else 1
    scales = [round(rng.uniform(0.02, 0.9), 3) for _ in range(count)]
    options["scale"] = scales if count > 1 else scales[0]
    if "int" in code and rng.random() < 0.6:
        zeros = [rng.randint(*CODE_RANGE[code]) // 2 for _ in range(count)]
        options["zero_point"] = zeros if count > 1 else zeros[0]
    elif code.startswith("uint"):
        options["zero_point"] = 0
    return options


def quantize(rng: Random, shape: Shape, extents: Shape) -> Options:
    """Quantize to any code; extents are the choices for groups and blocks."""
    to = rng.choice([*CODE_RANGE, "int8", "uint8", "int4", *(["bit"] if shape else [])])
    options: Options = {"to": to}
    if to == "bit":
        return options
    if rng.random() < 0.25:
        options |= parameters(rng, shape, to)
    else:
        options |= blocking(rng, shape, extents)
        if "int" in to and rng.random() < 0.3:
            options["symmetric"] = to.startswith("uint")
    if "int" in to and rng.random() < 0.15:
        options["rounding"] = "away"
    if to.endswith("int4") and rng.random() < 0.2:
        options["pack"] = False
    return options


def normalize(rng: Random, shape: Shape) -> Options:
    if shape and rng.random() < 0.4:
        return {"norm": "l2"}
    short = [a for a, n in enumerate(shape) if 1 < n <= 64]
    if not short or rng.random() < 0.3:
        return {"mean": 0.45, "std": 2.25}
    a = rng.choice(short)
    mean, std = ([round(rng.uniform(0.5, 3), 3) for _ in range(shape[a])] for _ in range(2))
    return {"mean": mean, "std": std, "axis": a}


def clip(rng: Random, kind: str) -> Options:
    low, high = (-0.3, 1.7) if kind in FLOATS else (2, 90)
    return rng.choice(({"min": low, "max": high}, {"min": low}, {"max": high}))
