"""Draw the results of race.py --json: each job's time as a multiple of the I/O floor."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

# Label, colour and marker; the colours stay apart for colour-blind readers.
STYLES = {
    "tproc": ("tproc", "#0072b2", "o"),
    "numpy": ("NumPy", "#e69f00", "s"),
    "torch": ("PyTorch", "#cc79a7", "^"),
    "onnxruntime": ("ONNX Runtime", "#009e73", "D"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, nargs="?", default=Path("docs/performance.svg"))
    args = parser.parse_args()
    report = json.loads(args.results.read_text())
    jobs = [job for job in report["jobs"] if not job["fault"]]

    # Text stays text, and the same results give the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tproc", "font.size": 9})
    figure = Figure(figsize=(8, 1.3 + 0.23 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="#555", linewidth=1)
    for who, (label, colour, marker) in STYLES.items():
        rows = [row for row, job in enumerate(jobs) if who in job["runs"]]
        ratios = [jobs[row]["runs"][who]["seconds"] / jobs[row]["runs"]["floor"]["seconds"] for row in rows]
        axes.scatter(ratios, rows, s=48 if who == "tproc" else 22, color=colour, marker=marker, label=label, zorder=3)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    axes.set_yticks(range(len(jobs)), [job["name"] for job in jobs])
    axes.set_ylim(len(jobs) - 0.4, -0.6)
    cache = "cold" if report["cold"] else "warm"
    axes.set_xlabel(
        f"Time, as a multiple of only reading and writing the bytes (less is better)\n{report['machine']}, {cache} cache"
    )
    axes.grid(color="#e4e4e4")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.savefig(args.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
