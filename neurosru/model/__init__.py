"""The SPD-SRU of one tract's cohort: centring, training and the compiled kernel."""
