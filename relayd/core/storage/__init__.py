"""What the relay keeps in its state directory, on a disk that is passed in."""
