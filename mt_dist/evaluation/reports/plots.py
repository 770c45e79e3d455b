"""Attention heat maps and training curves."""

from pathlib import Path

from matplotlib.figure import Figure

from mt_dist.errors import InputError
from mt_dist.inference.translator import Attention
from mt_dist.storage.files import atomic_path
from mt_dist.storage.metrics import get_valid_key, read_metrics

MAX_PLOTTED_TOKENS = 150
CURVES = {"loss": "Training loss", "valid_loss": "Validation loss", "valid_bleu": "Validation BLEU"}


def plot_attention(attention: Attention) -> Figure:
    rows, columns = attention.weights.shape
    if columns > MAX_PLOTTED_TOKENS:
        raise InputError(
            f"{columns} tokens are too many to plot: the limit is {MAX_PLOTTED_TOKENS}"
        )
    figure = Figure((2.5 + 0.28 * columns, 1.5 + 0.28 * rows), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(attention.weights, cmap="Blues", vmin=0)
    axes.set_xticks(range(columns), attention.source, rotation=90, parse_math=False)
    axes.set_yticks(range(rows), attention.target, parse_math=False)
    axes.xaxis.tick_top()
    figure.colorbar(image, shrink=0.6, label="Attention")
    return figure


def plot_curves(run_directories: list[Path]) -> Figure:
    runs = [read_metrics(run_directory) for run_directory in run_directories]
    curves, set_index = dict(CURVES), 1
    while any(get_valid_key("bleu", set_index) in record for run in runs for record in run):
        curves[get_valid_key("bleu", set_index)] = f"BLEU on validation set {set_index + 1}"
        set_index += 1
    figure = Figure((4 * len(curves), 3.8), layout="constrained")
    panels = figure.subplots(1, len(curves))
    for records in runs:
        for panel, (key, title) in zip(panels, curves.items(), strict=True):
            points = [record for record in records if record.get(key) is not None]
            minutes = [record["seconds"] / 60 for record in points]
            values = [record[key] for record in points]
            panel.plot(minutes, values, marker="o" if len(points) < 30 else "", markersize=4)
            panel.set(title=title, xlabel="Minutes of training")
            panel.grid(True, alpha=0.3)
    for text in panels[0].legend(panels[0].lines, map(str, run_directories)).get_texts():
        text.set_parse_math(False)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    if (image_format := path.suffix.lower().lstrip(".")) not in ("png", "svg", "pdf"):
        raise InputError(f"{path} must end in .png, .svg or .pdf")
    with atomic_path(path) as temporary_path:
        figure.savefig(temporary_path, format=image_format, dpi=110, bbox_inches="tight")
