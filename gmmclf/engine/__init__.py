"""Weighted EM for mixtures of Gaussians and categoricals, on arrays alone.

A pass turns rows into `Stats`, which add up, and `maximize` turns their sum into the next
`Mixture`. Threads, streams and Dask differ only in who does the adding.
"""
