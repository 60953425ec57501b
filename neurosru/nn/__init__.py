"""The SPD-SRU as torch modules, for any matrix size."""
