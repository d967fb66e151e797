"""The progress bar of a fit."""

from tqdm import tqdm

# A fit that ends sooner shows nothing.
_QUIET_SECONDS = 2.0


def progress_bar(shown: bool, stage: str = "", redraw_every: int = 1) -> tqdm:
    return tqdm(
        desc=stage,
        disable=not shown,
        delay=_QUIET_SECONDS,
        miniters=redraw_every,
        leave=False,
        unit=" steps",
    )


def announce(bar: tqdm, stage: str, steps: int) -> None:
    """How many steps there are depends on what the search finds, so the total grows with it."""
    if not bar.disable:
        bar.total = (bar.total or 0) + steps
        bar.set_description_str(stage, refresh=False)
