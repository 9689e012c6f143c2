"""What every topic needs and no library does. Nothing here is public."""
