"""What the relay posts to the studio's backend."""
