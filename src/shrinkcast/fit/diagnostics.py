"""Signs that a table breaks the model."""

from shrinkcast.fit.answers import Answer
from shrinkcast.numerics.chunks import Chunks


def diagnose(answers: Chunks[Answer]) -> list[str]:
    return []
