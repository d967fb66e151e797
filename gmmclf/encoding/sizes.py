"""How much of a table a fit takes on at once."""

from dataclasses import dataclass

from gmmclf.scoring.rows import BLOCK_CELLS


@dataclass(frozen=True)
class Sizes:
    """An estimator hands these down. Smaller ones take a small table along a large one's paths."""

    # Tables up to this size are searched whole, and a stream keeps so many rows.
    search_rows: int = 20_000
    # A pass over a table in memory takes this many cells at a time.
    block_cells: int = BLOCK_CELLS
    # Training by small steps holds this many cells at a time.
    part_cells: int = 4_000_000
    # All the classes' covariances on a wide table may have this many entries, and still be dense.
    dense_entries: int = 500_000
    # Entries in the largest array of a block on a device: enough to keep a GPU busy, at 128 MiB.
    device_entries: int = 2**24
    # A fit that ends within this many seconds shows no progress bar.
    quiet_seconds: float = 2.0
