"""The reliability report.

``assessment`` (with ``scores`` and ``verdict``) and ``mixture`` compute every value. ``figures``
and the templates only draw them, and ``page`` joins the two sides.
"""

from gmmclf.report.assessment import Assessment, assess
from gmmclf.report.page import write_report

__all__ = ["Assessment", "assess", "write_report"]
