"""The finding in words, its figures and the HTML report, all drawn from results without recomputing them."""
