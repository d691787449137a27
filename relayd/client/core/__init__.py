"""The client as a state machine: datagrams and the time in; datagrams, frames and a deadline out."""
