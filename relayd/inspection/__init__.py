"""The offline tools: reading, checking, comparing and replaying journals and captures."""
