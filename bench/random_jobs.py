"""Seeded random jobs, on shapes and types that nobody tuned for."""

import itertools
import math
from dataclasses import replace
from random import Random

import numpy as np

import random_stages
import reference
from files import FORMATS, TABLES
from job import Job
from reference import CODE_RANGE, FLOATS, LAYOUTS, ML_TYPES, TYPES, Options, Shape, Stage

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = {(KIB, MIB): 25, (MIB, 64 * MIB): 34, (64 * MIB, 512 * MIB): 40, (512 * MIB, 4 * GIB): 1}  # percent of jobs
COMMON_TYPES = ("float32", "float32", "float16", "bfloat16", "uint8")
VIAS = ("file", "file", "file", "flags", "flags", "flags", "api", "api", "pipe-in", "pipe-out", "pipes")
VALUE_STAGES: list[tuple[str, ...]] = [
    *[()] * 4,
    *[("cast",)] * 6,
    *[("quantize",)] * 5,
    *[("dequantize",)] * 3,
    ("quantize", "dequantize"),
    ("normalize",),
    ("normalize", "cast"),
    ("normalize", "quantize"),
    ("clip",),
]
BLOCKS = (16, 32, 64, 100, 128)
MOST_BATCHES = 100_000
MOST_FIELD_SCALES = 131_072


def log_uniform(rng: Random, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def prime_near(n: float) -> int:
    return next(p for p in itertools.count(max(2, round(n))) if all(p % d for d in range(2, math.isqrt(p) + 1)))


def power_near(n: float) -> int:
    return 1 << round(math.log2(max(n, 1)))


def random_shape(rng: Random, count: float) -> Shape:
    """Return a shape of about count elements."""
    kind = rng.choice(("matrix", "matrix", "tall", "wide", "channels", "channels", "volume", "rank 6", "flat"))
    rank = {"channels": rng.randint(2, 4), "volume": rng.randint(3, 5), "rank 6": 6, "flat": 1}.get(kind, 2)
    snap = rng.choice((prime_near, power_near, round))
    extents: list[int] = []
    if kind == "channels":
        extents = [rng.randint(1, 7)]
    elif kind in ("tall", "wide"):
        extents = [snap(min(log_uniform(rng, 2, 1500), math.sqrt(count)))]
    while (left := rank - len(extents)) > 0:
        even = (count / math.prod(extents)) ** (1 / left)
        extents.insert(0, max(1, snap(even * log_uniform(rng, 0.5, 2) if left > 1 else even)))
    return tuple(extents[::-1] if kind == "wide" else extents)


def suits(names: tuple[str, ...], kind: str) -> bool:
    return not (names == ("clip",) and kind == "bool") and not (names == ("dequantize",) and kind not in CODE_RANGE)


def value_options(rng: Random, names: tuple[str, ...], name: str, shape: Shape, kind: str, to: str) -> Options:
    """Choose the options of one of the value stages in `names`. If a cast is the only one, `to` is its target."""
    alone = len(names) == 1
    match name:
        case "cast":
            return random_stages.cast(rng, kind, to) if alone else {"to": rng.choice(FLOATS[:2])}
        case "quantize":
            options = random_stages.quantize(rng, shape, BLOCKS)
            return {"to": "int8"} if options["to"] == "bit" and "dequantize" in names else options
        case "dequantize":
            return (random_stages.parameters(rng, shape, kind) if alone else {}) | {"to": rng.choice(FLOATS[:3])}
        case "normalize":
            return random_stages.normalize(rng, shape)
    return random_stages.clip(rng, kind)


def draft(rng: Random, count: float, kind: str) -> tuple[Job, Shape]:
    """Choose a shape and stages. Return the shape that the layout stages leave, too."""
    shape = start = random_shape(rng, count)
    stages: list[Stage] = []
    for name in rng.choices(random_stages.LAYOUT, (3, 4, 1.5, 1), k=rng.choice((0, 0, 1, 1, 1, 2, 3))):
        options = (random_stages.crop if name == "slice" else getattr(random_stages, name))(rng, shape)
        stages.append({name: options})
        shape = LAYOUTS[name](np.empty(shape, []), options).shape  # elements of no bytes cost nothing
    if rng.random() < 0.05:
        stages.append({"expect": {"shape": list(shape)}})
    return Job(kind, start, stages), shape


def place(rng: Random, job: Job, shape: Shape, kind: str) -> Job:
    """Choose the formats and the way to call tproc, for a job whose result has this shape and stored type."""
    options = job.stages[-1].get("quantize", {}) if job.stages else {}
    scales = math.prod(reference.grid_of(shape, reference.block_shape(shape, options))) if options else 0
    inputs = [name for name, format in FORMATS.items() if format.holds(job.dtype, job.shape)]
    outputs = [name for name, format in FORMATS.items() if format.holds(kind, shape) and not (scales and name == "gguf")]
    if scales > MOST_FIELD_SCALES:
        outputs = [name for name in outputs if name not in TABLES]
    source = rng.choice([*inputs, "npy", "npy", "npy"])
    output = source if source in outputs and rng.random() < 0.5 else rng.choice(outputs)
    via = rng.choice(VIAS)
    untyped = source in ("fbin", "fvecs") and job.dtype != "float32"
    if via.startswith("pipe") and (untyped or (scales and not FORMATS[output].named)):
        via = "flags"
    rename: list[Stage] = [{"rename": {"from": "^", "to": "new_"}}] if FORMATS[output].named and rng.random() < 0.1 else []
    is_numpy = source in ("npy", "npz") and job.dtype not in ML_TYPES
    return replace(
        job,
        stages=rename + job.stages,
        format=source,
        output=output,
        via=via,
        fortran=is_numpy and rng.random() < 0.25,
        big_endian=is_numpy and rng.random() < 0.2,
        batch_rows=max(rng.choice((1, 7, 1024, job.shape[0])), job.shape[0] // MOST_BATCHES),
    )


def random_job(seed: int, number: int, largest: float) -> Job:
    """Return one job of a sweep, whose input and output are at most about largest bytes."""
    rng = Random(f"{seed}/{number}")
    size = min(log_uniform(rng, *rng.choices(list(SIZES), list(SIZES.values()))[0]), largest)
    kind, to = rng.choice((*TYPES, *COMMON_TYPES * 2)), rng.choice(TYPES)
    names = rng.choice([names for names in VALUE_STAGES if suits(names, kind)])

    # Count bytes in the widest type on the way. The peers hold several float32 copies to quantize or normalize.
    width = max(reference.dtype(name).itemsize for name in (kind, to if names == ("cast",) else kind))
    if {"normalize", "dequantize"} & set(names):
        width = max(width, 4)
    if size > 512 * MIB and {"normalize", "quantize"} & set(names):
        width = 8
    job, shape = draft(rng, size / width, kind)
    values = [{name: value_options(rng, names, name, shape, kind, to)} for name in names]
    unsigned = kind.startswith("uint") or to.startswith("uint")
    job = replace(job, stages=job.stages + values, span=(0, 1) if kind == "bool" else (0 if unsigned else -100, 100))

    stored = kind
    for name, options in (step for stage in values for step in stage.items()):
        stored = options.get("to", "float32" if name != "clip" and stored != "float64" else stored)
        if stored == "bit" or (stored.endswith("int4") and options.get("pack", True)):
            stored = "uint8"
    return place(rng, job, shape, stored.replace("int4", "int8"))
