"""Figures as SVG images inside the page, drawn apart from the user's matplotlib settings."""

import base64
import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.figure import Figure

_STYLE = {
    # Text stays text, so the browser's fonts draw scripts that matplotlib's fonts lack.
    "svg.fonttype": "none",
    "svg.hashsalt": "gmmclf",
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.45",
    "axes.formatter.limits": (-4, 6),
    "legend.fontsize": "small",
}
# matplotlib's settings are global: overlapping reports would restore each other's.
_LOCK = threading.Lock()


@contextmanager
def report_style() -> Iterator[None]:
    with _LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def data_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", dpi=200, metadata=metadata)
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
