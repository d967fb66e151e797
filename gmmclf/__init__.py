"""Gaussian mixture classifiers with probabilities that people can act on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gmmclf.version import __version__

if TYPE_CHECKING:
    from gmmclf import calibration
    from gmmclf.decisions import decide
    from gmmclf.diagnosis import diagnose
    from gmmclf.displays.effect import EffectDisplay
    from gmmclf.displays.mixture import MixtureDisplay
    from gmmclf.displays.selection import SelectionDisplay
    from gmmclf.estimators.classifier import GMMClassifier
    from gmmclf.estimators.loading import load
    from gmmclf.estimators.mixture import GaussianMixture
    from gmmclf.report import write_report
    from gmmclf.scoring.scorer import Scorer
    from gmmclf.storage.serving import load_scorer

__all__ = [
    "EffectDisplay",
    "GMMClassifier",
    "GaussianMixture",
    "MixtureDisplay",
    "Scorer",
    "SelectionDisplay",
    "__version__",
    "calibration",
    "decide",
    "diagnose",
    "load",
    "load_scorer",
    "write_report",
]

# Names load on first use, so that `gmmclf --help` does not wait for scikit-learn.
_HOMES = {
    "EffectDisplay": "displays.effect",
    "GMMClassifier": "estimators.classifier",
    "GaussianMixture": "estimators.mixture",
    "MixtureDisplay": "displays.mixture",
    "Scorer": "scoring.scorer",
    "SelectionDisplay": "displays.selection",
    "decide": "decisions",
    "diagnose": "diagnosis",
    "load": "estimators.loading",
    "load_scorer": "storage.serving",
    "write_report": "report",
}


def __getattr__(name: str) -> Any:
    if name == "calibration":
        return import_module("gmmclf.calibration")
    if name in _HOMES:
        return getattr(import_module(f"gmmclf.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gmmclf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
