"""Source text from programs, with no device in sight."""
