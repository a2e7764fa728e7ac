"""Starting and following runs on a Flower SuperLink."""
