"""Plots the referee's scores of `ctsyn` and its recorded peers, for the README.

python -m benchmarks.plot TABLES [--image docs/images/peers.png]

"""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.experiment import create_parser, run_trials
from benchmarks.referee.store import CASE_COLUMNS, PEER_SCORES_PATH

SHOTS = [30, 100, 500]
PANELS = {
    "f1": ("Usefulness", "F1 of learners trained on the rows\nhigher is better"),
    "trend": ("Relations", "Likeness of related pairs of columns\nhigher is better"),
    "detect": ("Realism", "AUC of telling them from real rows\n0.5 is best"),
    "closer": ("Closeness", "Share nearer to a training row\n0.5 is best"),
}
# The Okabe-Ito palette. Markers also distinguish the lines, for color-blind readers.
LINE_STYLES = {
    "ctsyn": ("CTSyn", {"color": "#0072B2", "marker": "o", "linewidth": 3, "markersize": 8, "zorder": 3}),
    "cart": ("CART", {"color": "#D55E00", "marker": "s"}),
    "arf": ("ARF", {"color": "#009E73", "marker": "^"}),
    "tvae": ("TVAE", {"color": "#CC79A7", "marker": "D"}),
    "copula": ("Gaussian copula", {"color": "#E69F00", "marker": "v"}),
    "ctgan": ("CTGAN", {"color": "#56B4E9", "marker": "P"}),
    "argn": ("TabularARGN", {"color": "#999999", "marker": "X"}),
    "smote": ("SMOTE", {"color": "#555555", "marker": "x", "linestyle": ":"}),
    "real": ("The training rows", {"color": "black", "linestyle": "--"}),
}


def draw_panel(axes: Axes, means: pd.DataFrame, score: str) -> None:
    for method, (name, style) in LINE_STYLES.items():
        line = {"linewidth": 1.3, "markersize": 5} | style
        axes.plot([str(count) for count in SHOTS], means.loc[method, score][SHOTS], label=name, **line)
    title, subtitle = PANELS[score]
    axes.set_title(title, loc="left", fontweight="bold", fontsize=13, pad=34)
    axes.text(0, 1.03, subtitle, transform=axes.transAxes, color="#444444")
    axes.set_xlabel("Training rows")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#E8E8E8")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--image", type=Path, default=Path("docs/images/peers.png"))
    parser.set_defaults(shots=None, seeds=None)
    options = parser.parse_args()
    ctsyn_results = run_trials(options, ["ctsyn"], shots=SHOTS, seeds=[0, 1])
    results = pd.concat([ctsyn_results, pd.read_csv(PEER_SCORES_PATH).merge(ctsyn_results[CASE_COLUMNS])])
    means = results.groupby(["method", "shots"])[list(PANELS)].mean()
    figure = Figure(figsize=(12, 4.8), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.1)
    for axes, score in zip(figure.subplots(1, len(PANELS)), PANELS, strict=True):
        draw_panel(axes, means, score)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(LINE_STYLES), frameon=False)
    figure.savefig(options.image, dpi=100, pil_kwargs={"optimize": True})


if __name__ == "__main__":
    main()
