"""What a site lets leave: exact, noised or masked. The server's half is an `Aggregator`."""
