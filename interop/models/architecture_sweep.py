"""Quantizes a tiny model of each architecture with tproc, and loads the result in the installed transformers.

Each output must load with no missing or unexpected tensor and give close outputs, or be refused.
Where a refusal says what to type, that is tried too. $TPROC is the program.
"""

import argparse
import contextlib
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import tiny
from names import pattern
from safetensors import safe_open

type Options = dict[str, str | int | list[str]]

# The most by which the outputs may move from the rounding of the weights, and from that of the activations.
TOLERANCES = {
    "fp8-dynamic": (0.25, 0.25),
    "fp8-block": (0.25, 0.25),
    "w8a8": (0.15, 0.25),
    "w8a16": (0.15, 0.05),
    "w4a16": (0.6, 0.05),
}
MAGNIFIED = 0.25
MOST_INPUT_VALUES = 4_000_000
# Unless a selection says otherwise, at least this share of the values in a text model's blocks must become codes.
LEAST_QUANTIZED = 0.5
TOWER = re.compile("vision|visual|audio|image|speech|vqmodel|perceiver|qformer")


@dataclass
class Result:
    architecture: str
    scheme: str
    selection: str
    outcome: str  # accepted, advised, refused or broken
    detail: str = ""


def convert(source: Path, output: Path, *stage: str) -> str:
    """Run tproc, and give its refusal, or an empty string."""
    shutil.rmtree(output, ignore_errors=True)
    command = [os.environ["TPROC"], "convert", str(source), "-o", f"{output}/", "--no-sync", *stage]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 2) or (done.returncode and output.exists()):
        raise ValueError(f"exit status {done.returncode}: {done.stderr}")
    return done.stderr.strip() if done.returncode else ""


def advice(refusal: str, options: Options) -> Options | None:
    """Give the options with the first remedy of a refusal that keeps the scheme."""
    if re.search(rf"runtime: (transformers|{tiny.RUNTIME})\b", refusal) and "runtime" not in options:
        return options | {"runtime": tiny.RUNTIME}
    if found := re.search(r"use group: (\d+)", refusal):
        return options | {"group": int(found[1])}
    if found := re.search(r"with skip: (\[.*\])", refusal):
        skipped = options.get("skip", [])
        assert isinstance(skipped, list)
        return options | {"skip": skipped + json.loads(found[1])}
    return None


def sizes(folder: Path) -> dict[str, int]:
    """Count the values of each matrix, and of each stack of experts."""
    counts = {}
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as opened:
            for name in opened.keys():  # noqa: SIM118
                shape = opened.get_slice(name).get_shape()
                if len(shape) == 2 or (len(shape) == 3 and re.search("expert|_linear", name)):
                    counts[name] = math.prod(shape)
    return counts


class Case:
    """One architecture."""

    def __init__(self, architecture: str, source: Path, scratch: Path) -> None:
        self.architecture, self.source = architecture, source
        self.codes, self.back = scratch / "codes", scratch / "back"
        self.kind = tiny.model_class(architecture)
        if not source.exists():
            tiny.build(architecture).save_pretrained(source)
        model = tiny.load(self.kind, source)
        if max(value.numel() for value in tiny.inputs(model).values()) > MOST_INPUT_VALUES:
            raise ValueError("its images are not tiny")
        self.other_classes = [type(model.base_model)]
        if text_type := getattr(getattr(model.config, "text_config", None), "model_type", None):
            with contextlib.suppress(StopIteration, AttributeError):  # it has no class of its own
                self.other_classes.append(tiny.model_class(text_type))
        self.want = tiny.outputs(model)
        if tiny.error(tiny.outputs(model), self.want) != 0:
            raise ValueError("its outputs are not finite, or change from run to run")

    def selections(self) -> Iterator[tuple[str, Options]]:
        yield "default", {}
        in_blocks = sorted(name for name in sizes(self.source) if "#." in pattern(name) and not TOWER.search(name))
        in_towers = [name for name in sizes(self.source) if re.search(r"\.0\..*(fc1|fc_in)\.weight", name)]
        alone = [name for name in in_blocks if re.search(r"(o_proj|out_proj|dense|fc2|\.o)\.weight$", name)]
        yield "skip", {"skip": (alone or in_blocks or ["*"])[:1]}
        yield "only all", {"only": ["*"]}
        lists = {pattern(name).partition("#")[0] for name in in_blocks + in_towers if not re.search("embed|conv", name)}
        yield "only a block", {"only": sorted(f"{start}0.*" for start in lists)}

    def quantized_share(self) -> float:
        counts = {name: count for name, count in sizes(self.source).items() if "#." in pattern(name.removesuffix(".weight"))}
        counts = {name: count for name, count in counts.items() if "embed" not in name}
        counts = {name: count for name, count in counts.items() if not TOWER.search(name)} or counts
        after = sizes(self.codes)
        plain = sum(count for name, count in counts.items() if name in after and f"{name}_scale" not in after)
        return 1 - plain / sum(counts.values())

    def weights_error(self) -> float:
        got, want = (tiny.load(self.kind, folder).state_dict() for folder in (self.back, self.source))
        return max(tiny.error(got[name].float(), value.float()) for name, value in want.items() if not got[name].equal(value))

    def codes_error(self, kind: tiny.ModelClass, want: tiny.Outputs, other_head: bool = False) -> float:
        """Compare the outputs from the codes with those from their values.

        If they differ by much but are finite, the model may magnify the rounding of its activations, so that is switched off.
        """
        error = tiny.error(tiny.outputs(tiny.load(kind, self.codes, other_head)), want)
        if not MAGNIFIED < error < math.inf:
            return error
        path = self.codes / "config.json"
        path.write_text(re.sub(r'"input_activations": \{.*?\}', '"input_activations": null', path.read_text(), flags=re.DOTALL))
        return tiny.error(tiny.outputs(tiny.load(kind, self.codes, other_head)), want)

    def check(self, scheme: str, is_default: bool) -> None:
        if refusal := convert(self.codes, self.back, "--dequantize", "bfloat16"):
            raise ValueError(f"dequantizing is refused: {refusal}")
        back = tiny.outputs(tiny.load(self.kind, self.back))
        most_from_weights, most_from_activations = TOLERANCES[scheme]
        # Some random models magnify any rounding. For those, the weights themselves must be close.
        if not (error := tiny.error(back, self.want)) < most_from_weights and not self.weights_error() < most_from_weights / 4:
            raise ValueError(f"the dequantized outputs are off by {error:.2f}")
        error = self.codes_error(self.kind, back)
        if not error < most_from_activations:
            raise ValueError(f"the quantized outputs are off by {error:.2f}")
        if is_default and (share := self.quantized_share()) < LEAST_QUANTIZED:
            raise ValueError(f"only {share:.0%} of the blocks is quantized")

    def check_other_class(self, kind: tiny.ModelClass) -> None:
        """Load the output without its head, or without its towers, if the plain model loads so."""
        try:
            want = tiny.outputs(tiny.load(kind, self.back, other_head=True))
        except Exception:
            return
        error = self.codes_error(kind, want, other_head=True)
        if not error < MAGNIFIED:
            raise ValueError(f"the outputs of {kind.__name__} are off by {error:.2f}")

    def run(self, scheme: str, selection: str, options: Options) -> Result:
        outcome, detail = "accepted", ""
        attempt: Options | None = options
        try:
            for _ in range(4):
                refusal = convert(self.source, self.codes, "--quantize", json.dumps({"scheme": scheme} | (attempt or {})))
                if not refusal:
                    self.check(scheme, selection == "default" and outcome == "accepted")
                    for kind in self.other_classes if selection == "skip" else []:
                        self.check_other_class(kind)
                    return Result(self.architecture, scheme, selection, outcome, detail)
                outcome, detail = "advised", detail or refusal
                if not (attempt := advice(refusal, attempt or {})):
                    break
        except Exception as error:
            return Result(self.architecture, scheme, selection, "broken", f"{attempt}: {error!r:.300}")
        return Result(self.architecture, scheme, selection, "refused", refusal)


def sweep(architecture: str, schemes: list[str], models: Path | None = None) -> list[Result]:
    """Try one architecture. There are no results if its tiny model cannot be built, or does not run as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            case = Case(architecture, (models or Path(scratch)) / architecture.replace(":", "-"), Path(scratch))
        except Exception:
            return []
        return [case.run(scheme, *selection) for scheme in schemes for selection in case.selections()]


def summarize(results: list[Result]) -> None:
    print(f"transformers {tiny.VERSION}: {len({r.architecture for r in results})} architectures")
    print("all outputs:", dict(Counter(r.outcome for r in results)))
    for scheme in dict.fromkeys(r.scheme for r in results):
        defaults = [r for r in results if r.scheme == scheme and r.selection == "default"]
        causal = Counter(r.outcome for r in defaults if r.architecture in tiny.CAUSAL)
        shares = ", ".join(f"{count / causal.total():.0%} {outcome}" for outcome, count in sorted(causal.items()))
        print(f"{scheme}: of {causal.total()} causal language models, {shares}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=tiny.architectures())
    parser.add_argument("--schemes", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--models", type=Path, help="keep the tiny models in this folder, and use those that it has")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="print the refusals too")
    arguments = parser.parse_args()
    results = []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for some in pool.map(sweep, arguments.architectures, repeat(arguments.schemes), repeat(arguments.models)):
            results += some
            for r in some:
                if r.outcome == "broken" or (arguments.verbose and r.detail):
                    print(f"{r.architecture}, {r.scheme}, {r.selection}: {r.outcome}: {r.detail}", flush=True)
    summarize(results)
    sys.exit(not results or any(r.outcome == "broken" for r in results))


if __name__ == "__main__":
    main()
