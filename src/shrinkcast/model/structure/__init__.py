"""Rows that share effects: those of their levels, and of their unit over periods or metrics.

    μᵢ = ηᵢ + eᵢ,    ηᵢ = zᵢ′β + Σ level effects + the unit's effects + the period's common level.

The effects are normal, and eᵢ is the row's own term, with the tails and the guard of a flat table.
It is fitted by expectation propagation (Minka, 2001), whose words are used here. A row's *site* is
a normal measurement of ηᵢ that stands for its data. Its *cavity* is the distribution of ηᵢ given
every other row's site. Given their cavities, the rows are a flat table again.

Start with `propagation.py`.
"""
