"""A classifier of one Gaussian mixture as a formula, with every number that it needs."""

import numpy as np
import pandas as pd

from gmmclf.model.ensemble import Ensemble
from gmmclf.model.gaussians import SoleGaussians

_MOST_ENTRIES = 1_000  # in the covariances and the levels' shares


def formula_text(model: Ensemble) -> str:
    """Spell out `predict_proba` for complete rows, or return "" if the model is not that simple."""
    sole, schema, average = SoleGaussians.of(model), model.schema, model.average
    if not (sole and average.by_class and schema.numeric) or schema.derived:
        return ""
    mixture, warp, member = sole.mixture, sole.warp, average.members[0]
    (count, d), df = mixture.means.shape, mixture.tail_df
    if count * (d * d + mixture.level_shares.shape[1]) > _MOST_ENTRIES:
        return ""

    # A column that is not bent goes back to the user's units.
    units, origins = np.where(warp.bent, 1, warp.units), np.where(warp.bent, 0, warp.origins)
    means = (mixture.means * warp.scales + warp.means) * units + origins
    scales = np.outer(warp.scales * units, warp.scales * units)
    matrices = np.broadcast_to(mixture.covariance.marginal(np.arange(d)) * scales, (count, d, d))
    names = schema.number_names
    levels = [f"{c.name} = {it}" for c in schema.columns if c.kind == "level" for it in c.levels]

    density = "normal" if df == np.inf else f"multivariate t({df:g}, with the matrix as its shape)"
    lines = [
        "To recompute the probabilities of a complete row inside the training range:",
        *(
            f"  {name} becomes asinh(({name} - {origin:.10g}) / {unit:.6g})"
            for name, origin, unit, bent in zip(
                names, warp.origins, warp.units, warp.bent, strict=True
            )
            if bent
        ),
        f"  f = the sum over a class's components of weight * {density} density"
        + " * its levels' shares" * bool(levels),
    ]
    constants = {"prior": average.class_shares}
    if np.any(member.smoothing) or member.temperature != 1 or average.intercepts is not None:
        lines += [
            f"  q is proportional to rate * f ** (1 / {member.temperature:.6g}), and sums to 1",
            "  r = (1 - smoothing) * q + smoothing * rate, scaled to sum to 1",
            "  p is proportional to prior * exp(intercept) * (r / rate) ** (1 / temperature)",
        ]
        constants |= {
            "rate": average.base_rate,
            "smoothing": member.groups.table.T
            @ (member.smoothing * np.ones(len(member.groups.table))),
            "temperature": average.temperature * np.ones(len(model.classes)),
            "intercept": 0 * average.shift if average.intercepts is None else average.intercepts,
        }
    else:
        lines.append("  p is proportional to prior * f")
    parts = ["\n".join(lines), _text(pd.DataFrame(constants, model.classes))]
    for k, owner in enumerate(mixture.table.argmax(axis=1)):
        weight = mixture.weights[k] / average.base_rate[owner]
        table = pd.DataFrame(matrices[k], names, range(1, d + 1))
        table.insert(0, "mean", [f"{mean:.8g}" for mean in means[k]])
        part = f"#{k}, class {model.classes[owner]}, weight {weight:.6g}; means and covariances:"
        shares = [_text(pd.DataFrame({"share": mixture.level_shares[k]}, levels))] * bool(levels)
        parts.append("\n".join([part, _text(table), *shares]))
    return "\n\n".join(parts)


def _text(table: pd.DataFrame) -> str:
    return table.to_string(float_format="{:.6g}".format, line_width=100)
