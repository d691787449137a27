"""The settings, and how flags, variables and the file become one configuration."""
