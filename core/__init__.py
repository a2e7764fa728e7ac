"""What the server and the sites share."""
