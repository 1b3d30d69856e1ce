"""Draw the manual's chart from saved results: `python -m benchmarks.chart`. It needs matplotlib."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks.page import PAGE, RESULTS

PANELS = {"fp32": "fp32, cuDNN with TF32 off", "tf32": "tf32, cuDNN with TF32 on", "fp16": "fp16"}
TICKS = (0.5, 1, 2, 4, 8)


def speedups(results: str, precision: str) -> dict[str, tuple[float, float]]:
    """Each layer's speed-up in NCHW and in NHWC."""
    title = f"Layer, {precision}"
    (table,) = (each for each in results.split("\n\n") if each.startswith(f"| {title} |"))
    header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    named = (dict(zip(header, row, strict=True)) for row in rows)
    return {
        row[title]: (float(row["Speed-up"]), float(row["cuDNN NHWC, ms"]) / float(row["NHWC, ms"]))
        for row in named
    }


def main() -> None:
    results = (RESULTS / "gpu-layers.txt").read_text(encoding="utf-8")
    chart = Figure(figsize=(11, 6.5), layout="constrained")
    for axes, (precision, title) in zip(
        chart.subplots(1, len(PANELS), sharey=True), PANELS.items(), strict=True
    ):
        layers = speedups(results, precision)
        first, last = zip(*layers.values(), strict=True)
        bars = axes.barh(list(layers), [each - 1 for each in first], left=1, height=0.6)
        marks = axes.scatter(last, list(layers), s=16, color="black", zorder=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=title, xscale="log", xlim=(0.35, 11), ylim=(len(layers) - 0.5, -0.5), axisbelow=True)
        axes.set_xticks(TICKS, map(str, TICKS))
        axes.minorticks_off()
        axes.grid(axis="x", color="0.9")
    chart.suptitle("clconv's speed over cuDNN's (right of 1 is faster)")
    chart.legend(
        [bars, marks], ["both NCHW", "both NHWC"], loc="outside lower center", ncols=2, frameon=False
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "clconv"}):
        chart.savefig(PAGE.with_name("speed.svg"), metadata={"Date": None})


if __name__ == "__main__":
    main()
