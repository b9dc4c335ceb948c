"""What is left of the guarantee when the standard errors are themselves estimates."""

from shrinkcast.priors.base import NAIVE, Claim, Estimates, Model, Status
from shrinkcast.priors.hierarchy import NodeModel
from shrinkcast.priors.mixture.members import Member, Members
from shrinkcast.priors.spherical.harmonic import Harmonic

FORECAST_NO_WORSE = (
    "for the table as a whole and on average over the noise, this forecast is no worse than"
)
STUDENT = Claim(
    "proved", "These are the raw numbers with the naive Student forecast, which is minimax."
)
KATO = Claim(
    "proved",
    f"With the variance integrated out the prior is Kato's (2009), so {FORECAST_NO_WORSE} "
    "the naive Student forecast, whatever the true values.",
)
PLUGGED_IN = Claim(
    "proved",
    f"The prior is superharmonic (Section 6), so {FORECAST_NO_WORSE} the naive one "
    "with the same variance plugged in, whatever the true values.",
)
ESTIMATED = Claim(
    "approximate",
    "The prior is minimax for known standard errors, but these were estimated, "
    "so the guarantee is approximate.",
)
NOT_SUPERHARMONIC = Claim(
    "none",
    "With estimated standard errors a prior must be superharmonic to be safe, and this is not.",
)


def superharmonic(model: Model[Estimates]) -> Status:
    """Whether the model's marginal is superharmonic, which is more than being minimax."""
    if model.claim == NAIVE or model.claim.status == "none" or not isinstance(model, NodeModel):
        return model.claim.status
    if not isinstance(model.scaling, Members):
        return Member(0, model.prior, model.scaling, model.shrunk).superharmonic()
    statuses = [member.superharmonic() for member in model.scaling.shrinking]
    return min(statuses, key=["none", "approximate", "proved"].index)


def estimated_claim(model: Model[Estimates]) -> Claim:
    """What is left of a model's claim when its standard errors are estimates."""
    if model.claim.status == "none":
        return model.claim
    return NOT_SUPERHARMONIC if superharmonic(model) == "none" else ESTIMATED


def plug_in_claim(model: Model[Estimates]) -> Claim:
    if model.claim == NAIVE:
        return Claim("proved", "These are the raw numbers, with the variance taken as known.")
    return PLUGGED_IN if superharmonic(model) == "proved" else estimated_claim(model)


def integrated_claim(model: Model[Estimates]) -> Claim:
    if model.claim == NAIVE:
        return STUDENT
    if isinstance(model, NodeModel) and isinstance(model.prior, Harmonic):
        return KATO if model.scaling.proportional else ESTIMATED
    return estimated_claim(model)
