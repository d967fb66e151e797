"""The way from a cell to a probability, as plain data. It imports nothing heavier than NumPy.

The formulas are written against the array API. The fitted types of `encoding`, `engine` and `model`
extend the types here with what training needs, and with compiled kernels for large batches.
"""
