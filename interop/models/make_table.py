"""Merges the outputs of observe.py into tproc's table of architectures.

    python make_table.py transformers4.json transformers5.json > internal/model/hf/architectures.jsonl
"""

import itertools
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from names import numbers, pattern

type Observation = dict[str, Any]
type Row = dict[str, Any]

# Where versions or configs disagree on what a layer is, the earlier kind counts.
KINDS = ["router", "embedding", "stacked", "other", "converted", "shared", "read", "tied", "head", "expert", "linear"]
TAKEABLE = ("linear", "optional", "head")
# The image and audio sides of a model, and some small layers, lose much when quantized. llm-compressor's examples leave them too.
TOWER = re.compile("vision|visual|audio|image|speech|projector|connector|vqmodel|perceiver|qformer")
SENSITIVE = re.compile(r"linear_attn|\.q_a_proj$|\.kv_a_proj_with_mqa$|embed")


def join_names(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """Give for each name all the names that pairs connect it with."""
    groups: dict[str, set[str]] = {}
    for pair in pairs:
        joined = set().union(*(groups.get(name, {name}) for name in pair))
        groups |= dict.fromkeys(joined, joined)
    return groups


def base_names(name: str, prefix: str, has_head: bool) -> list[str]:
    """Give the name that a layer has in the base model if it was saved with a head, and the reverse."""
    if prefix and name.startswith(f"{prefix}."):
        return [name.removeprefix(f"{prefix}.")]
    return [f"{prefix}.{name}"] if prefix and not has_head else []


def shortest_rules(aliases: dict[str, set[str]]) -> list[tuple[str, str]]:
    """Find replacements for the starts of names that give each layer its other names, and no name that it does not have."""

    def holds(old: str, new: str) -> bool:
        return all(new + f"{name}."[len(old) :] in dotted[name] for name in aliases if f"{name}.".startswith(old))

    dotted = {name: {f"{alias}." for alias in others} for name, others in aliases.items()}
    rules = set()
    for name, others in aliases.items():
        for alias in others - {name}:
            ours, theirs = name.split("."), alias.split(".")
            for kept in range(min(len(ours), len(theirs)), -1, -1):
                old, new = ("".join(f"{part}." for part in parts[: len(parts) - kept]) for parts in (ours, theirs))
                if ours[len(ours) - kept :] == theirs[len(theirs) - kept :] and (kept == 0 or holds(old, new)):
                    rules.add((old, new))
                    break
    return sorted(rules)


def grouped(patterns: Iterable[str]) -> list[str]:
    """Write the layers of one module as a.b.{c,d}."""
    by_parent = defaultdict(list)
    for name in sorted(set(patterns)):
        parent, dot, last = name.rpartition(".")
        by_parent[parent + dot].append(last)
    return [parent + (lasts[0] if len(lasts) == 1 else "{" + ",".join(lasts) + "}") for parent, lasts in by_parent.items()]


def tower_of(name: str) -> str | None:
    return next((part for part in name.split(".")[:-1] or [name] if TOWER.search(part)), None)


def is_in_block(name: str) -> bool:
    return "#." in name


class Merger:
    """What all versions do with one architecture."""

    def __init__(self, seen: dict[str, Observation], failing: list[str]) -> None:
        """Failing names the newer versions that have the architecture, and could not save and load it."""
        self.seen = seen
        self.failing = failing
        pairs, self.renumbered = [], set()
        for each in seen.values():
            renames = [(name, name) for name, _ in each["kinds"]] + each["renames"]
            has_head = any(name.startswith(each["prefix"] + ".") for pair in renames for name in pair)
            for old, new in renames:
                pairs += [(pattern(old), pattern(name)) for name in (new, *base_names(new, each["prefix"], has_head))]
                if numbers(old) != numbers(new):
                    self.renumbered.add(pattern(old))
        self.groups = join_names(pairs)
        self.first: dict[str, str] = {}  # by any name, the one in the oldest checkpoints
        self.kinds: dict[str, str] = {}
        for name, kind in (pair for each in seen.values() for pair in self.kinds_in(each)):
            first = self.first.get(pattern(name), pattern(name))
            self.first |= dict.fromkeys(self.groups[first], first)
            self.kinds[first] = min(kind, self.kinds.get(first, kind), key=KINDS.index)
        self.renumbered = {self.first[name] for name in self.renumbered}
        # A model that is nothing but a tower has none.
        has_towers = any(is_in_block(name) and not tower_of(name) for name, kind in self.kinds.items() if kind != "embedding")
        self.towers = {tower_of(name) for name in self.first if has_towers} - {None}

    def kinds_in(self, seen: Observation) -> list[tuple[str, str]]:
        """A head counts as tied only if no config unties it in this version."""
        untied = {alias for name, kind in seen["kinds"] if kind == "head" for alias in self.groups[pattern(name)]}
        return [(name, kind) for name, kind in seen["kinds"] if kind != "tied" or pattern(name) not in untied]

    def kind(self, name: str) -> str:
        kind = self.kinds[name]
        if kind in ("expert", "linear", "head") and name in self.renumbered:
            return "converted"
        if kind in ("expert", "linear"):
            is_usual = is_in_block(name) and tower_of(name) not in self.towers and not SENSITIVE.search(name)
            return "linear" if is_usual else "optional"
        return "shared" if kind == "tied" else kind

    def limits(self) -> list[Row]:
        schemes: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        for runtime, each in self.seen.items():
            for name, scheme, state in each["limits"]:
                first = self.first[pattern(name)]
                if self.kind(first) in TAKEABLE:
                    schemes[runtime, state, first] |= {scheme, "w4a16"} if scheme == "w8a16" else {scheme}
        for runtime, name in itertools.product(self.failing, self.kinds):
            if self.kind(name) in TAKEABLE:
                schemes[runtime, "quantized", name] = {"fp8-dynamic", "fp8-block", "w8a8", "w8a16", "w4a16"}
        layers = defaultdict(list)
        for (runtime, state, name), found in schemes.items():
            layers[runtime, state, tuple(sorted(found))].append(name)
        return [
            {"runtime": runtime, "state": state, "schemes": found, "layers": grouped(names)}
            for (runtime, state, found), names in sorted(layers.items())
        ]

    def unstored(self) -> set[str]:
        names = {pattern(name) for each in self.seen.values() for name in each["unstored"]} | self.renumbered
        names |= {name for name, kind in self.kinds.items() if kind == "converted"}
        return {self.first.get(name, name) for name in names} | {alias for name in self.renumbered for alias in self.groups[name]}

    def row(self) -> Row:
        by_kind = defaultdict(list)
        for name in self.kinds:
            by_kind[self.kind(name)].append(name)
        found = (stack for each in self.seen.values() for stack in each["stacks"])
        stacks = {(pattern(name), tuple(layers), replaced) for name, layers, replaced in found}
        parts: dict[str, set[str]] = defaultdict(set)
        for key, model_type in (part for each in self.seen.values() for part in each["parts"].items()):
            parts[key].add(model_type)
        row = {
            "submodels": {key: sorted(types) for key, types in parts.items() if not (self.towers and TOWER.search(key))},
            "layers": {kind: grouped(names) for kind, names in sorted(by_kind.items())},
            "towers": sorted(map(str, self.towers)),
            "renames": shortest_rules({name: self.groups[name] for name in self.kinds if name not in self.renumbered}),
            "unstored": grouped(self.unstored()),
            "float32": grouped(pattern(name) for each in self.seen.values() for name in each["float32"]),
            "stacks": [
                {"tensor": name, "parts": layers, "transposed": replaced, "required": replaced}
                for name, layers, replaced in sorted(stacks)
            ],
            "limits": self.limits(),
            "callsSubmodels": any(each["calls_submodels"] for each in self.seen.values()),
        }
        return {key: value for key, value in row.items() if value}


def main() -> None:
    outputs = [json.loads(Path(path).read_text()) for path in sys.argv[1:]]
    by_runtime = {"transformers" + each["version"].split(".")[0]: each["architectures"] for each in outputs}
    types: dict[str, list[str]] = defaultdict(list)  # by the text of a row
    listed = sorted(set().union(*by_runtime.values()))
    for architecture in listed:
        seen = {runtime: observed[architecture] for runtime, observed in by_runtime.items() if observed.get(architecture)}
        if seen:
            saved_as = {each["model_type"] for each in seen.values()} - {*listed, ""}
            failing = [runtime for runtime, found in by_runtime.items() if runtime > max(seen) and architecture in found]
            types[json.dumps(Merger(seen, failing).row())] += [architecture.partition(":")[0], *sorted(saved_as)]
    for row, names in types.items():
        print(json.dumps({"types": names} | json.loads(row), separators=(",", ":")))


if __name__ == "__main__":
    main()
