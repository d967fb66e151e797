"""All compiled code. Kernels take plain arrays and check no bounds, so callers must."""
