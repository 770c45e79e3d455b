"""The plot of `benchmarks.tradeoff`."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

STYLES = {  # by `Point.is_peer`
    False: {"label": "mt-dist, onnxruntime", "color": "#1f66c1", "marker": "o"},
    True: {"label": "Eole Transformer, CTranslate2", "color": "#c8551b", "marker": "s"},
}


class Point(NamedTuple):
    name: str
    is_peer: bool
    bleu: float
    single: float  # microseconds per source word, like `batched`
    batched: float


def plot_tradeoff(points: list[Point], test_set_name: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = {"single": "One sentence at a time", "batched": "In batches"}
    for axes, (field, title) in zip(panels, titles.items(), strict=True):
        coordinates = {x: (1e3 / getattr(x, field), x.bleu) for x in points}
        for is_peer, style in STYLES.items():
            selected = [xy for point, xy in coordinates.items() if point.is_peer == is_peer]
            axes.scatter([x for x, _ in selected], [y for _, y in selected], **style)
        for point, xy in coordinates.items():
            offset = 0, -14 if point.is_peer else 7  # so that labels at equal BLEU do not overlap
            axes.annotate(
                point.name, xy, offset, textcoords="offset points", ha="center", fontsize=8
            )
        axes.margins(0.25)
        axes.set(title=title, xlabel="Thousands of source words per second, on one thread")
        axes.set_xlim(0, 1.2 * max(x for x, _ in coordinates.values()))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel(f"Greedy BLEU on {test_set_name}")
    panels[0].legend(loc="upper left", fontsize=8)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
