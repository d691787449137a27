"""The UDP transport."""
