"""The release, which the package, its wheel and its model files all state."""

__version__ = "0.3.0"
