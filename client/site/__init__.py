"""A real site: its folder of images, its labels, and the people who give them."""
