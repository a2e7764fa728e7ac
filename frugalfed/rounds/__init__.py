"""The server's side of a cycle. Each step takes a `Progress`, and returns the next one."""
