"""A model in forms that run without Python. Each is traced from the scorer's own formulas."""
