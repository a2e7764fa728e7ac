"""Two experts act at random, while the network, the server, the classes and their links change."""

import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from pages import hear, image_id, name, numbered_site, on_screen, press, saved, settle
from sites import cli, history

from frugalfed.client.site.folder import SiteFolder

IMAGES = 60
ACTIONS = {
    "answer": 44,
    "correct": 12,
    "undo": 8,
    "lose_reply": 4,
    "replay": 3,
    "reload": 4,
    "stop": 6,
    "start": 8,
    "move": 3,
    "rename": 3,
    "split": 4,
    "revoke": 3,
    "dismiss": 6,
}
SCREEN = """async () => {
  const [last] = (await import("/static/sitting.js")).lastAction();
  const all = (selector) => [...document.querySelectorAll(selector)];
  return {
    saving: document.getElementById("saving").textContent,
    changed: document.getElementById("notice").textContent.includes("classes have changed"),
    classes: all("#classes button:enabled span").map((each) => each.textContent),
    strip: all("#strip button").map(({ answer }) => [answer.image, answer.label]),
    voids: all("#strip .void").map(({ answer }) => answer.image),
    undoes: !document.getElementById("undo").disabled && last?.image,
  };
}"""


@dataclass
class Expert:
    name: str
    page: object
    # Image -> each class that they gave it and have not taken back, the latest last.
    meant: dict = field(default_factory=dict)
    told: set = field(default_factory=set)  # the images of which an answer did not count


class Study:
    """Each action is a method. A class is known by its first name, and a split makes two new."""

    def __init__(self, server, visit, rng):
        self.server, self.rng = server, rng
        self.experts = [Expert(who, visit(server.invite(who))) for who in ("Reader 1", "Reader 2")]
        self.ids = [image_id(name(number)) for number in range(IMAGES)]
        self.meaning = {each: each for each in "abc"}  # by today's name
        self.offered = {expert.name: dict(self.meaning) for expert in self.experts}
        self.pressed = 0
        self.replayed = 0

    def look(self, expert):
        """What an expert sees, once the page has heard from the site if it can."""
        if self.server.running:
            hear(expert.page)
            while "not saved" in (seen := expert.page.evaluate(SCREEN))["saving"]:
                hear(expert.page)
            self.offered[expert.name] = dict(self.meaning)
            if seen["changed"]:
                press(expert.page, "Enter")
        return expert.page.evaluate(SCREEN)

    def counted(self, expert):
        """As `Expert.meant`, for the answers that count in the site's history."""
        site, found = SiteFolder(Path("site")), {}
        with site.reading() as db:
            for image, label in db.execute(
                "SELECT image, label FROM answers WHERE who = ? AND undoes IS NULL AND number "
                "NOT IN (SELECT undoes FROM answers WHERE undoes IS NOT NULL) ORDER BY number",
                [expert.name],
            ):
                found.setdefault(image, []).append(self.meaning.get(site.config.class_named(label)))
        return found

    def check(self, expert):
        """Returns what the page says about saving, which must be true."""
        seen = self.look(expert)
        meant = {image: given[-1] for image, given in expert.meant.items() if given}
        counted = {image: given[-1] for image, given in self.counted(expert).items()}
        wrong = {image for image in {*meant, *counted} if meant.get(image) != counted.get(image)}
        assert seen["saving"] != "All saved" or not wrong
        if self.server.running:
            assert wrong <= set(seen["voids"]) <= wrong | expert.told
        return seen["saving"]

    def take_note(self, expert, image):
        """The page has said that an answer does not count, so the expert no longer relies on it."""
        expert.meant[image] = self.counted(expert).get(image, [])
        expert.told.add(image)

    def answer(self, expert):
        seen, number = expert.page.evaluate(SCREEN), on_screen(expert.page)
        if number is None or not seen["classes"]:  # all that was fetched ahead is done
            return
        at = self.rng.randrange(len(seen["classes"]))
        image, label = self.ids[number], seen["classes"][at]
        if image in seen["voids"]:
            self.take_note(expert, image)
        press(expert.page, str(at + 1))
        if [image, label] not in seen["strip"] or image in seen["voids"]:
            expert.meant.setdefault(image, []).append(self.offered[expert.name][label])
            self.pressed += 1

    def correct(self, expert):
        if count := expert.page.locator("#strip button").count():
            chosen = expert.page.locator("#strip button").nth(self.rng.randrange(count))
            chosen.dispatch_event("click")
            settle(expert.page)
            self.answer(expert)

    def undo(self, expert):
        seen = expert.page.evaluate(SCREEN)
        if (image := seen["undoes"]) and image not in seen["voids"]:
            press(expert.page, "u")
            expert.meant[image].pop()

    def lose_reply(self, expert):
        self.server.network.replies_to_lose = 1
        self.answer(expert)

    def replay(self, expert):
        """Saves whose reply was lost arrive again, as they might from a proxy."""
        self.start(expert)
        for each in self.experts:
            self.check(each)
        recorded = history()
        for query, body in self.server.network.lost:
            url = f"{self.server.address}/api/answers?{query}"
            self.replayed += httpx.post(url, json=body, trust_env=False, verify=False).is_success
        assert history() == recorded

    def reload(self, expert):
        self.start(expert)
        expert.page.reload()
        settle(expert.page)

    def stop(self, expert):
        self.server.stop()
        for each in self.experts:
            hear(each.page)

    def start(self, expert):
        if not self.server.running:
            self.server.start()
            for each in self.experts:
                self.check(each)

    def move(self, expert):
        """The server comes back on another port, after an answer that could not be sent."""
        self.server.stop()
        self.answer(expert)
        self.server.start(new_port=True)
        for each in self.experts:
            each.page.goto(f"{self.server.address}/?{urlsplit(each.page.url).query}")
            settle(each.page)
            self.check(each)

    def revoke(self, expert):
        self.start(expert)
        cli("site", "revoke", "site", expert.name)
        hear(expert.page)
        assert on_screen(expert.page) is None
        assert expert.page.evaluate(SCREEN)["saving"] != "All saved"
        expert.page.goto(self.server.invite(expert.name))
        settle(expert.page)

    def rename(self, expert):
        old = self.rng.choice(sorted(self.meaning))
        new = f"{old}{len(self.meaning)}r"
        self._change_classes(expert, "--rename", old, new)
        self.meaning[new] = self.meaning.pop(old)

    def split(self, expert):
        old = self.rng.choice(sorted(self.meaning))
        parts = [self.rng.choice([old, f"{old}{len(self.meaning)}s"]), f"x{len(self.meaning)}"]
        self._change_classes(expert, "--split", old, ",".join(parts))
        del self.meaning[old]
        self.meaning |= {part: (part, len(self.meaning)) for part in parts}

    def _change_classes(self, expert, *change):
        """While an answer waits in the browser."""
        self.stop(expert)
        self.answer(expert)
        cli("site", "classes", "site", *change)

    def dismiss(self, expert):
        self.start(expert)
        if voids := self.look(expert)["voids"]:
            expert.page.get_by_role("button", name="Dismiss").click()
            for image in voids:
                self.take_note(expert, image)


def test_all_saved_is_shown_only_while_every_answer_counts(server, visit):
    numbered_site(IMAGES)
    rng = random.Random(17)
    study = Study(server.start(), visit, rng)
    actions = [action for action, count in ACTIONS.items() for _ in range(count)]
    rng.shuffle(actions)
    said = Counter()
    for action in actions:
        expert = rng.choice(study.experts)
        getattr(study, action)(expert)
        said[study.check(expert).split()[-1]] += 1

    for expert in study.experts:
        study.dismiss(expert)
        study.check(expert)
        saved(expert.page)
    assert 30 <= len([label for label, *_ in history() if label]) <= study.pressed
    assert said["saved"] >= 10
    assert said["count"] >= 5
    assert study.replayed
