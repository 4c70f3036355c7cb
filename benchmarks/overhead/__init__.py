"""Rounds with no training, in Lowtide and in Flower, which leaves each one's own work to be timed."""
