"""Other libraries' arrays, in and out. An adapter unwraps a call, or has a runner for it."""
