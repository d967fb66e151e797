"""Finishing a textbook classifier, which was fitted to a sample, on rows that are on a device."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gmmclf.engine.covariance.regularisation import CovariancePrior
from gmmclf.engine.device_rows import DeviceRows
from gmmclf.engine.em import Run, run_em
from gmmclf.engine.maximize import Prior
from gmmclf.engine.predictive import GaussianPredictive
from gmmclf.engine.products import summarize
from gmmclf.learning import effort
from gmmclf.learning.configuration import EMSettings
from gmmclf.model.density import Density
from gmmclf.model.ensemble import Ensemble
from gmmclf.model.member import Member
from gmmclf.model.profiles import Profiles
from gmmclf.scoring.encoders import Encoder
from gmmclf.scoring.groups import Groups


def finished(
    model: Ensemble, em: EMSettings, rows_for: Callable[[Encoder], DeviceRows]
) -> Ensemble:
    """Run the one member, and the density if that is another mixture, on to convergence."""

    def run_on(member: Member) -> tuple[Member, Run]:
        start, covariance_model = member.mixture, member.recipe.covariance_model
        assert isinstance(start, GaussianPredictive)
        assert covariance_model
        # Plain EM has no prior, so the floor only keeps rounding from making a variance zero.
        floor = 1e-9 * (start.weights[:, None] * start.covariance.variances).sum(axis=0) + 1e-12
        prior, tol = Prior(covariance_model, CovariancePrior(floor)), effort.tol(em, False, True)
        step = partial(summarize, rows_for(member.encoder).label_totals, floor)
        run = run_em(step, start, prior, em.max_iter, tol)
        mixture = GaussianPredictive.of(run.mixture, start.tail_df)
        return replace(member, mixture=mixture, groups=Groups.by_class(mixture)), run

    (before,) = model.average.members
    member, run = run_on(before)
    density = member if model.density.mixture is before.mixture else run_on(model.density)[0]
    voter = Density.of(member)
    # A component that has lost all its rows is dropped, and the heaviest are those that stay.
    kept = sorted((-before.mixture.weights).argsort()[: len(run.mixture.weights)])
    profiles = Profiles.of_parameters(
        model.schema, voter.encoder, voter.mixture, voter.groups, model.profiles.purity[kept]
    )
    return replace(
        model,
        average=replace(model.average, members=(member,)),
        density=Density.of(density),
        profiles=profiles,
        history=replace(model.history, objectives=(run.history,), converged=run.converged),
    )
