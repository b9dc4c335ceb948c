"""What a theorem says about a fit, for its estimates and for its forecasts."""

from typing import Literal, NamedTuple

Status = Literal["proved", "approximate", "none"]


class Claim(NamedTuple):
    estimates: Status
    forecasts: Status
    reason: str


ON_AVERAGE = "for the table as a whole and on average over the noise, whatever the true values"
NAIVE = Claim(
    "proved", "proved", "These are the raw numbers with the naive forecast, which is minimax."
)


def both_proved(why: str) -> Claim:
    """The claim of the paper's theorems, which cover the estimates and the joint forecast."""
    return Claim(
        "proved",
        "proved",
        f"{why}, so {ON_AVERAGE}, these estimates and forecasts are no worse than the raw numbers. "
        "Each row's squared error counts over se² + se_next², and the forecast is scored jointly.",
    )


def unproved(reason: str) -> Claim:
    return Claim("none", "none", reason)


def approximate(reason: str, known: Claim) -> Claim:
    """What is left of the `known` claim when its assumptions hold only roughly."""
    if known.estimates == "none":
        return known
    return Claim("approximate", "none" if known.forecasts == "none" else "approximate", reason)


def with_shared_effects(known: Claim, correlated_errors: bool) -> Claim:
    """Normal effects leave a guarded prior guarded, but its posterior is only approximated."""
    if correlated_errors and known.estimates != "none":
        return unproved("The guard is built for independent errors, and these are correlated.")
    reason = (
        "The prior is guarded, shared effects and all, so its exact posterior is no worse than the "
        "raw numbers for the table as a whole. These estimates approximate that posterior. No "
        "theorem covers a row without data."
    )
    return approximate(reason, known._replace(forecasts="none"))


def weakest(statuses: list[Status]) -> Status:
    return min(statuses, key=["none", "approximate", "proved"].index)


GUARDED = both_proved("The prior is guarded (Theorem 4)")
