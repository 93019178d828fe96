"""Quality, speed and memory, beside the peers. ``make bench`` rewrites ``results/``."""
