"""SPSS, Stata and SAS files, which pyreadstat reads and Parquet's reader takes from there."""

import io
import re
from typing import IO

import pandas as pd

from gmmclf.files.table import TableError
from gmmclf.scoring.text import as_text

# pyreadstat's function for each way that a file can start.
_SIGNATURES = {
    "read_sav": rb"\$FL[23]",
    "read_dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "read_sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "read_xport": rb"HEADER RECORD\*{7}LIB",
}


def as_parquet(stream: IO[bytes], start: bytes, encoding: str | None) -> IO[bytes] | None:
    """Convert a statistics package's file, or return None if it does not `start` like one.

    Values get their labels, and those that are declared missing become blanks.
    """
    if not (readers := [name for name, it in _SIGNATURES.items() if re.match(it, start)]):
        return None
    try:
        import pyreadstat
    except ImportError:
        raise TableError(
            "the file is from SPSS, Stata or SAS; to read it, pip install 'gmmclf[stats]'"
        ) from None
    try:
        frame, about = getattr(pyreadstat, readers[0])(stream, encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise TableError(f"the SPSS, Stata or SAS file cannot be read ({error})") from None
    for name, labels in about.variable_value_labels.items():
        values = set(frame[name].dropna())
        # A measurement may have labels too, for the ends of its scale or for a code.
        if len(labels) > 1 and len(values & labels.keys()) > len(values) / 2:
            texts = {it: labels.get(it, as_text(it)) for it in values}
            order = dict.fromkeys(texts[it] for it in sorted(texts))
            is_ordered = about.variable_measure.get(name) == "ordinal"
            frame[name] = pd.Categorical(frame[name].map(texts), list(order), is_ordered)
    return io.BytesIO(frame.to_parquet())
