"""Keeping a search from telling real rows from made-up ones.

Real rows have exact zeros, whole numbers and curved shapes that made-up ones lack. If one class has
more than its share of the real rows, as a new class has, a search learns those marks for that
class, and then gives it every real row.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from gmmclf.encoding.sampling import take_census
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.tables import Block, MemoryTable
from gmmclf.learning.classifier import fit_classifier
from gmmclf.learning.configuration import Configuration
from gmmclf.learning.streams.made_up import cells_of_classes
from gmmclf.learning.streams.reservoir import Reservoir
from gmmclf.learning.streams.ties import with_ties
from gmmclf.model.ensemble import Ensemble
from gmmclf.scoring.derived import PastLimit, WholeCodes


def disguised(
    reservoir: Reservoir, model: Ensemble | None, classes: np.ndarray, configuration: Configuration
) -> Block:
    """Return the reservoir's rows, with look-alikes in place of each class's surplus real ones."""
    block, is_real = reservoir.block, reservoir.is_real
    if not (model and reservoir.made_up_in and configuration.guarded):
        return block
    if not len(surplus := reservoir.surplus(classes)):
        return block
    real, made_up = block[surplus], block[np.flatnonzero(~is_real)]
    alike = _look_alikes(real, reservoir.made_up_in, configuration)
    drawn = with_ties(model, made_up, alike, real)
    return Block.joined([*drawn, block[np.setdiff1d(np.flatnonzero(is_real), surplus)]], classes)


def _look_alikes(real: Block, schema: Schema, configuration: Configuration) -> Block:
    """Draw a row for each of these, which are sorted by class, from a density fitted to them."""
    density_only = Configuration(
        ("generative",),
        ("generative",),
        calibrate=False,
        special_codes=configuration.special_codes,
        column_names=configuration.column_names,
        categorical=frozenset(schema.categorical),
        sizes=configuration.sizes,
        threads=configuration.threads,
        seed=configuration.seed,
    )
    census = take_census(MemoryTable(real))
    model = fit_classifier(density_only, real, census)[0]
    generator = np.random.default_rng(configuration.seed)
    cells = cells_of_classes(model, real.codes(census.classes), generator)
    # Made-up rows have true values in these columns too, and the density leaves constant ones out.
    exact = {it.column for it in schema.derived if isinstance(it, WholeCodes | PastLimit)}
    for j, (_, values) in enumerate(pd.DataFrame(real.cells).items()):
        if j in exact or model.schema.columns[j].kind == "unused":
            cells[j] = values.array
    return replace(real, cells=cells)
