"""The relay as a state machine: datagrams and the time in; datagrams, records and a deadline out."""
