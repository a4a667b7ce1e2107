"""A benchmark job: its inputs, and how tproc is asked to do it."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

import files
import reference
from files import ARROW_BATCH_ROWS
from reference import Shape, Stage

PERIOD = 1_000_003  # a prime, so that an input's repeating values never line up with its rows


@dataclass(frozen=True)
class Job:
    dtype: str
    shape: Shape
    stages: list[Stage]
    floor: float = math.inf  # the most that tproc may take, as a multiple of the I/O floor
    format: str = "npy"
    output: str = ""  # its format; the input's by default
    files: int = 1
    tensors: int = 1
    peers: tuple[str, ...] = ("torch", "onnxruntime")  # besides NumPy
    fortran: bool = False
    big_endian: bool = False
    batch_rows: int = ARROW_BATCH_ROWS
    via: str = "file"  # or flags, api, pipe-in, pipe-out, pipes
    span: tuple[float, float] | None = None  # of the input's values

    @property
    def output_format(self) -> str:
        return self.output or self.format

    def values(self, rng: np.random.Generator) -> np.ndarray:
        kind, count = reference.dtype(self.dtype), math.prod(self.shape)
        period = min(count, PERIOD)
        values: np.ndarray
        if self.dtype in reference.FLOATS:
            values = rng.standard_normal(period)
            if self.span:
                values = (values * self.span[1] / 4).clip(-self.span[1], self.span[1])
                values = abs(values) if self.span[0] == 0 else values
        else:
            # Narrow types use their top bit, to catch a wrong sign extension; wide ones fit 16 bits.
            low, high = reference.limits(self.dtype)
            low, high = self.span or (low if kind.itemsize <= 2 else 0, min(high, 65000))
            values = rng.integers(int(low), int(high), period, endpoint=True)
        x = np.resize(
            values.astype(kind).astype(kind.newbyteorder(">") if self.big_endian else kind).view(f"V{kind.itemsize}"), count
        )
        x = x.view(kind.newbyteorder(">") if self.big_endian else kind)
        return x.reshape(self.shape, order="F" if self.fortran else "C")

    def make_inputs(self, folder: Path) -> list[Path]:
        rng = np.random.default_rng(0)
        names = [f"layer{i}.weight" for i in range(self.tensors)] if self.tensors > 1 else ["x"]
        stems = [f"{i:05}" for i in range(self.files)] if self.files > 1 else ["x"]
        paths = [folder / (stem + files.FORMATS[self.format].suffixes[self.dtype]) for stem in stems]
        folder.mkdir()
        for path in paths:
            files.save(path, {name: self.values(rng) for name in names}, self.batch_rows)
        return paths

    def output_for(self, source: Path, kind: str) -> Path:
        """Name the output of an input, given its element type."""
        return source.parent.with_name("out") / (source.stem + files.FORMATS[self.output_format].suffixes[kind])

    def arguments(self, source: Path, target: Path) -> list[str]:
        """Return tproc's arguments, relative to the parent of the files' folder. Write pipeline.yaml there if they need it."""
        paths = (f"in/*{source.suffix}", "out/") if self.files > 1 else (f"in/{source.name}", f"out/{target.name}")
        described: dict[str, object] = {}
        if self.format == "raw":
            described = {"dtype": self.dtype, "shape": list(self.shape)}
        elif self.dtype.startswith("float8") and self.format in ("npy", "npz"):
            described = {"dtype": self.dtype}
        if self.via in ("file", "api"):
            spec = {"input": {"path": paths[0], **described}, "output": paths[1], "stages": self.stages}
            (source.parents[1] / "pipeline.yaml").write_text(yaml.safe_dump(spec, default_flow_style=None, sort_keys=False))
            return ["pipeline.yaml"] if self.via == "api" else ["run", "pipeline.yaml"]
        arguments = ["convert", *(["-", f"--input-format={self.format}"] if self.pipes_in else [paths[0]])]
        arguments += ["-o", *(["-", f"--output-format={self.output_format}"] if self.pipes_out else [paths[1]])]
        arguments += [f"--{key}={value}" for key, value in described.items()]
        return arguments + [f"--{name}={json.dumps(options)}" for stage in self.stages for name, options in stage.items()]

    @property
    def pipes_in(self) -> bool:
        return self.via in ("pipe-in", "pipes")

    @property
    def pipes_out(self) -> bool:
        return self.via in ("pipe-out", "pipes")
