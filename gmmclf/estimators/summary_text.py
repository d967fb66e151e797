"""What `summary()` returns."""


class SummaryText(str):
    """Text that a notebook or the interpreter shows as it is, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)
