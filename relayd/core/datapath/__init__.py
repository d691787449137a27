"""What happens for each datagram and each plain tick, behind one interface that takes a batch."""
