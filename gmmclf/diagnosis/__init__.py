"""Look at a table as a Gaussian mixture will see it, and say what to do about its faults."""

from gmmclf.diagnosis.checks import Finding
from gmmclf.diagnosis.result import Diagnosis, diagnose

__all__ = ["Diagnosis", "Finding", "diagnose"]
