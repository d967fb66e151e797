"""Fill a template that extends ``page.html``, and write it as one self-contained file."""

import datetime
import hashlib
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from gmmclf import drawing
from gmmclf.files.atomic import atomic_write
from gmmclf.report import svg, wording


def write_page(path: str | os.PathLike[str], template: str, **context: Any) -> None:
    """Replace ``path`` once the page is complete.

    Every page takes ``title``, and may take ``notes`` (sentences under the title) and
    ``settings`` (a dict for the footer). Figures are drawn while the template is filled, so that
    they get the report's style and not the user's.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gmmclf.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        amount=wording.amount,
        cost=wording.cost,
        counted=wording.counted,
        data_uri=svg.data_uri,
        interval=wording.interval,
        number=wording.number,
        percent=wording.percent,
        pvalue=wording.pvalue,
        score=wording.score,
        setting=wording.setting,
        short_count=drawing.short_count,
    )
    environment.globals.update(
        notes=(), settings={}, today=datetime.date.today(), version=version("gmmclf")
    )
    with svg.report_style():
        page = environment.get_template(template).render(context)
    with atomic_write(Path(path)) as file:
        file.write(page.encode(errors="replace"))


def data_hash(*tables: Any) -> str:
    """A SHA-256 of the cells of some arrays or frames, in order. ``None`` is skipped."""
    digest = hashlib.sha256()
    for table in tables:
        if table is not None:
            rows = pd.util.hash_pandas_object(pd.DataFrame(table), index=False)
            digest.update(rows.to_numpy("<u8").tobytes())
    return digest.hexdigest()
