"""What each command of `offvent` does."""
