"""What is left of the guarantee when the standard errors are themselves estimates."""

from shrinkcast.model.claims import NAIVE, ON_AVERAGE, Claim, approximate, unproved
from shrinkcast.model.likelihood import PriorFacts

ESTIMATED = (
    "The prior is minimax for known standard errors, but these were estimated, "
    "so the guarantee is approximate."
)
ESTIMATES_ROUGHLY = (
    "For the estimates that holds only approximately, since the variance was estimated."
)
STUDENT = Claim(
    "proved",
    "proved",
    "These are the raw numbers with the naive Student forecast, which is minimax.",
)
RAW_PLUGGED_IN = Claim(
    "proved", "proved", "These are the raw numbers, with the variance taken as known."
)
KATO = Claim(
    "approximate",
    "proved",
    f"With the variance integrated out the prior is Kato's (2009), so {ON_AVERAGE}, the joint "
    f"forecast is no worse than the naive Student one. {ESTIMATES_ROUGHLY}",
)
PLUGGED_IN = Claim(
    "approximate",
    "proved",
    f"The prior is superharmonic (Section 6), so {ON_AVERAGE}, the joint forecast is no worse "
    f"than the naive one with the same variance plugged in. {ESTIMATES_ROUGHLY}",
)
NOT_SUPERHARMONIC = unproved(
    "With estimated standard errors a prior must be superharmonic to be safe, and this is not."
)


def claim_with_estimated_errors(errors: str, prior: PriorFacts) -> Claim:
    if prior.claim == NAIVE and errors != "moderated":
        return STUDENT if errors == "integrate" else RAW_PLUGGED_IN
    if prior.claim.estimates == "none":
        return prior.claim
    if prior.superharmonic == "none":
        return NOT_SUPERHARMONIC
    if errors == "plugin" and prior.superharmonic == prior.claim.forecasts == "proved":
        return PLUGGED_IN
    return (
        KATO
        if errors == "integrate" and prior.matches_kato
        else approximate(ESTIMATED, prior.claim)
    )
