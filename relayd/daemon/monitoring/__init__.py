"""Log lines, and the timing of ticks."""
