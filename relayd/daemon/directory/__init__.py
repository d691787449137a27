"""Reaches the fleet's directory in Valkey or Redis."""
