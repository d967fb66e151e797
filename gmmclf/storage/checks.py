"""What a loaded model must satisfy.

The kernels check no bounds, so every shape is checked. A value out of its range, such as a negative
temperature, would give wrong answers without a word, so values are checked too.
"""

from typing import Any

import numpy as np

from gmmclf.encoding.bounds import Bounds
from gmmclf.encoding.derived import Flag
from gmmclf.encoding.encoder import Unchanged
from gmmclf.encoding.schema import Schema
from gmmclf.encoding.warp import Warp
from gmmclf.engine.binned import BinnedMixture
from gmmclf.engine.covariance import Covariance
from gmmclf.engine.covariance.diagonal import DiagonalCovariance
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.engine.mixture import Mixture
from gmmclf.model.baseline import SCORE_KNOTS, Baseline, used_columns
from gmmclf.model.clustering import Clustering
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.member import Member
from gmmclf.storage.saved import Saved

_TINY = np.finfo(float).smallest_subnormal


def check(saved: Saved) -> None:
    model, labels = saved.model, saved.column_labels
    _require(labels is None or len(labels) == saved.column_count, "the columns' names")
    _require(len(model.schema.columns) == saved.column_count, "the count of columns")
    if isinstance(model, Ensemble):
        _check_ensemble(model)
    else:
        _check_clustering(model)


def _check_clustering(model: Clustering) -> None:
    schema, d = model.schema, len(model.schema.numeric)
    used = d + len(schema.categorical)
    _require(sum(column.kind != "unused" for column in schema.columns) == used, "a column's kind")
    _require(not schema.derived, "a derived column")
    _check_gaussians(model.mixture, d, len(schema.level_columns), 0)
    is_diagonal = isinstance(model.mixture.covariance, DiagonalCovariance)
    _require(model.covariance_model.diagonal == is_diagonal, "the covariance type")
    _numbers("the floor", model.floor, (d,), low=0)
    _numbers("the weight seen", model.seen, low=_TINY)


def _check_ensemble(model: Ensemble) -> None:
    schema, average, classes = model.schema, model.average, len(model.classes)
    _check_schema(schema, model.bounds)
    if model.baseline is not None:
        _check_baseline(model.baseline, schema, classes)
    d, q = len(schema.numeric), len(schema.categorical)
    for member in (*average.members, model.density):
        _check_member(member, schema, classes)
    _shares("the members' weights", [m.weight for m in average.members], (len(average.members),))
    _numbers(
        "the temperature", np.broadcast_to(average.temperature, classes), (classes,), low=_TINY
    )
    if average.levels is not None:
        _numbers("the classes' levels", average.levels, (classes,))
    if average.priors is not None:
        _shares("the priors", average.priors, (classes,))
    _numbers("the weight seen", [model.history.seen, model.history.weight_unit], (2,), low=_TINY)

    typicality, peers = model.typicality, (len(model.typicality.reference),)
    _numbers("typicality's centres", typicality.centres, (classes,))
    _numbers("typicality's scales", typicality.scales, (classes,), low=_TINY)
    _numbers("typicality's reference", typicality.reference, peers)
    _numbers("typicality's weights", [typicality.weights, typicality.observed], (2, *peers), low=0)

    profiles, count = model.profiles, sum(len(m.mixture.weights) for m in average.members)
    _numbers("the purities", profiles.purity, (count,), 0, 1 + 1e-6)
    _require(profiles.centres.shape == (count, d), "the components' centres")
    _numbers("the components' levels", profiles.levels, (count, q), 0, len(schema.level_columns))


def _check_schema(schema: Schema, bounds: Bounds) -> None:
    for column in schema.columns:
        _require(column.kind in ("number", "date", "level", "unused"), "a column's kind")
    for derived in schema.derived:
        # Only a flag of blanks can be derived from levels.
        of_blanks = isinstance(derived, Flag) and derived.blanks is True and not derived.codes
        sources = schema.numeric + schema.categorical * of_blanks
        _require(derived.column in sources and derived.size > 0, "a derived column")
    chances = np.array(schema.new_level_chances, float)
    _require(len(chances) in (0, len(schema.categorical)), "the chances of new levels")
    _numbers("the chances of new levels", chances, chances.shape, 0, 1)
    d = len(schema.numeric)
    for low, high in (bounds.edges, bounds.limits):
        _require(low.shape == (d,) and (low <= high).all(), "the bounds")
    _numbers("the bounds' flags", bounds.flags, (d,), -1, len(schema.level_sources) - 1)


def _check_baseline(baseline: Baseline, schema: Schema, classes: int) -> None:
    what = "the training population's histograms"
    _numbers(what, [baseline.weights, baseline.cases], (2, classes + 1), low=0)
    _numbers(what, baseline.atypical, low=0, high=1 + 1e-6)
    _shares(what, baseline.scores, (2, len(SCORE_KNOTS) if classes == 2 else classes))
    _require(len(baseline.histograms) == len(used_columns(schema)), what)
    for j, histogram in zip(used_columns(schema), baseline.histograms, strict=True):
        levels, cuts = len(schema.columns[j].levels), histogram.cuts
        _numbers(what, cuts, (len(cuts),))
        _numbers(what, histogram.span, (0 if levels else 2,))
        _numbers(what, histogram.masses, (classes + 1, (levels or len(cuts) + 1) + 3), low=0)
        _require(histogram.masses.any() and (cuts[1:] >= cuts[:-1]).all(), what)


def _check_member(member: Member, schema: Schema, classes: int) -> None:
    d, levels = len(schema.numeric), len(schema.level_columns)
    mixture, encoder, groups = member.mixture, member.encoder, member.groups
    if isinstance(mixture, Mixture) and isinstance(encoder, Warp):
        _check_gaussians(mixture, d, levels, classes)
        _require(getattr(mixture, "tail_df", 0) > 0, "the tails")
        _require(encoder.bent.shape == (d,) and encoder.bent.dtype == bool, "a warp")
        _numbers("a warp", [encoder.origins, encoder.means], (2, d))
        _numbers("a warp's scales", [encoder.units, encoder.scales], (2, d), low=_TINY)
    elif isinstance(mixture, BinnedMixture) and isinstance(encoder, Unchanged):
        _check_binned(mixture, schema, classes)
    else:
        raise ValueError("a member's encoder does not fit its mixture")
    _numbers("a temperature", member.temperature, low=_TINY)
    _numbers(
        "a member's smoothing",
        np.broadcast_to(member.smoothing, groups.log_priors.shape),
        groups.log_priors.shape,
        0,
        1,
    )
    bounds, count = groups.bounds, len(groups.log_priors)
    covers = bounds.dtype == np.intp and bounds[[0, -1]].tolist() == [0, len(mixture.weights)]
    _require(covers, "the groups of components")
    _numbers("the groups of components", np.diff(bounds), (count,), low=1)
    _shares("the groups' priors", np.exp(np.minimum(groups.log_priors, 1)), (count,))
    _shares("a class table", groups.table, (count, classes))


def _check_binned(mixture: BinnedMixture, schema: Schema, classes: int) -> None:
    bins, d, count = mixture.bins, len(schema.numeric), len(mixture.weights)
    starts, slots = bins.starts, len(bins.knots) + len(schema.level_columns)
    _require(starts.dtype == np.intp and starts[0] == 0, "the bins")
    _require(np.array_equal(starts[d:], len(bins.knots) + schema.level_starts), "the bins")
    _numbers("the bins", np.diff(starts[: d + 1]), (d,), low=2)
    _numbers("the bins", bins.mass, (slots,), low=0)
    _numbers("the bins", [bins.shares, bins.directions], (2, len(starts) - 1), -1, 1)
    _numbers("the knots", bins.knots, (starts[d],))
    _require((bins.knots[1:] > bins.knots[:-1])[bins.is_rise[bins.is_knot][1:]].all(), "the knots")
    _shares("a mixture's weights", mixture.weights, (count,))
    _shares("a class table", mixture.table, (count, classes))
    _numbers("the factors", mixture.log_factors, (slots, count))


def _check_gaussians(mixture: Mixture, d: int, levels: int, classes: int) -> None:
    count = len(mixture.weights)
    _shares("a mixture's weights", mixture.weights, (count,))
    _numbers("a mixture's means", mixture.means, (count, d))
    _numbers("a mixture's level shares", mixture.level_shares, (count, levels), _TINY, 1 + 1e-6)
    _numbers("a class table", mixture.table, (count, classes), 0, 1 + 1e-6)
    _check_covariance(mixture.covariance, count, d)


def _check_covariance(covariance: Covariance, count: int, d: int) -> None:
    if isinstance(covariance, LowRankCovariance):
        return _check_low_rank(covariance, count, d)
    matrices = covariance.matrices
    _require(len(matrices) in (1, count), "the count of covariances")
    axes = 1 if isinstance(covariance, DiagonalCovariance) else 2
    _numbers("a covariance", matrices, (len(matrices), *[d] * axes))
    _numbers("a variance", covariance.variances, (len(matrices), d), low=0)
    if axes == 2 and d:
        deviations = np.sqrt(np.maximum(covariance.variances, 1e-300))
        correlations = matrices / deviations[:, :, None] / deviations[:, None, :]
        _require(np.linalg.eigvalsh(correlations).min() > -1e-6, "a covariance")


def _check_low_rank(covariance: LowRankCovariance, count: int, d: int) -> None:
    size, noises = len(covariance.scales), len(covariance.noise)
    _require(size in (1, count) and noises in (1, size), "the count of covariances")
    _numbers("a covariance's noise", covariance.noise, (noises, d), low=_TINY)
    _numbers("a covariance's scale", covariance.scales, (size,), low=_TINY)
    for loadings, shape in ((covariance.common, (d,)), (covariance.loadings, (size, d))):
        _numbers("a covariance's loadings", loadings, (*shape, min(loadings.shape[-1], d)))


def _shares(what: str, values: Any, shape: tuple[int, ...]) -> None:
    _numbers(what, values, shape, low=0)
    _require(np.allclose(np.sum(values, axis=-1), 1), what)


def _numbers(
    what: str, values: Any, shape: tuple[int, ...] = (), low: float = -np.inf, high: float = np.inf
) -> None:
    values = np.asarray(values)
    _require(values.shape == shape and values.dtype in (np.float64, np.intp, np.int16), what)
    _require(np.all(np.isfinite(values) & (low <= values) & (values <= high)), what)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"it has a wrong shape or an impossible value in {what}")
