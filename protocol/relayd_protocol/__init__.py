"""The relayd wire protocol and journal format, with no I/O. SPEC.md describes the same in prose."""
