"""The SPD-SRU for 3x3 tensors, compiled with Numba."""
