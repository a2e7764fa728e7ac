"""Secure sums at a site: its values leave under masks that cancel in the total."""

from functools import partial

from frugalfed.client.gate.keys import KeyFile
from frugalfed.client.gate.masking import Masker
from frugalfed.client.release.exact import Release
from frugalfed.core.errors import Refusal
from frugalfed.protocol import messages
from frugalfed.protocol.messages import Packet
from frugalfed.protocol.roster import Member


class Masked(Release):
    def greeting(self) -> messages.Introduction:
        member = Member(name=self.run.site.name, key=self._masker.public_key())
        if self.outlet.gate is not None:
            member = self.outlet.gate.vouched(self.run.spec, member)
        return super().greeting().model_copy(update={"member": member})

    def request(self, task: messages.Request, packet: Packet) -> messages.Requested:
        self._masker.check(task.run.roster)  # before anybody labels
        if (reply := super().request(task, packet)).survey is not None:
            raise Refusal("Its query would send a number unmasked, which secure sums forbid.")
        return reply

    def sums(self, task: messages.SumTask, packet: Packet) -> Packet:
        return self._masker.answer(task, packet, partial(self.part, task, packet))

    def finish(self) -> None:
        self._key_file.delete()
        super().finish()

    @property
    def _key_file(self) -> KeyFile:
        return KeyFile(self.outlet.keys, self.run.spec.id)

    @property
    def _masker(self) -> Masker:
        return Masker(self._key_file, self.outlet.replies)
