"""The state directory on a real disk."""
