"""`shrinkcast figures`: redraw the paper's figures."""

from pathlib import Path


def figures(folder: Path = Path("figures")) -> None:
    """Redraw Figures 1a, 1b, 2, 3 and 4 of George, Liang and Xu, and list the files.

    Example: `shrinkcast figures docs/figures`

    Parameters
    ----------
    folder
        Where to write figure-1a.png and the rest. It is made if it does not exist.
    """
    from shrinkcast.report.figures import write_figures

    for path in write_figures(folder):
        print(path)
