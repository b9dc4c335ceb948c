"""The line of the summary that says which rows were picked."""

from shrinkcast.fit.choosing.selection import USUAL_FDR
from shrinkcast.fit.result import Fit


def picks_in_words(
    fit: Fit, above: float | None = None, below: float | None = None, fdr: float = USUAL_FDR
) -> str:
    picked = fit.select(above, below, fdr)
    threshold = "no effect" if above is None else f"{above:.15g}"
    side = f"above {threshold}" if below is None else f"below {below:.15g}"
    return (
        f"Selected {picked.sum():,} of {picked.size:,} rows as {side}, allowing for "
        f"{100 * fdr:g}% of the picks to be false."
    )
