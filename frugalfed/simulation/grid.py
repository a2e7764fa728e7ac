"""What our two engines' grids share."""

from frugalfed.flower.grid import SERVER_NODE, SimpleGrid, act_as_server, set_message_id

__all__ = ["SERVER_NODE", "SimpleGrid", "act_as_server", "set_message_id"]
