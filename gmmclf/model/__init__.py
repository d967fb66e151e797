"""What is fitted, and what it says about rows. How it is fitted is in `learning`."""
