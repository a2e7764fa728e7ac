"""Secure sums at a site: its values leave under masks that cancel in the total."""

from functools import cached_property, partial

from frugalfed.client.gate.keys import KeyFile
from frugalfed.client.gate.masking import Masker
from frugalfed.client.release.exact import Release
from frugalfed.core.errors import Refusal
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet


class Masked(Release):
    is_masked = True

    def introduction(self) -> messages.Introduction:
        member = self._masker.member(self.run.site.name)
        if self.outlet.gate is not None:
            member = self.outlet.gate.vouched(member)
        return super().introduction().model_copy(update={"member": member})

    def request(self, task: messages.Request, packet: Packet) -> messages.Requested:
        if (reply := super().request(task, packet)).survey is not None:
            raise Refusal("Its query would send a number unmasked, which secure sums forbid.")
        return reply

    def sums(self, task: messages.SumTask, packet: Packet) -> Packet:
        return self._masker.answer(task, packet, partial(self.part, task, packet))

    @cached_property
    def _masker(self) -> Masker:
        # A virtual site guards no secret, and its folder may be copied with its run's.
        keys = KeyFile(self.outlet.keys, guarded=self.outlet.gate is not None)
        return Masker(keys, self.outlet.replies)
