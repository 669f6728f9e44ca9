"""Prompts that no trial has sent before, so that a prefix cache can serve none of them."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence

from rigbench.loadgen.job import Conversation

LEAST_WORDS = 6  # Fewer could recur by chance.
# Common and equally long, so that any tokenizer gives about as many tokens for each.
_WORDS = """
able also area army away baby back ball band bank base bear beat best bill bird blue boat body book
born both busy call calm camp card care case cash cell city club coal coat code cold come cook cool
copy core cost crew crop dark data date deal dear deep desk diet does done door down draw drop dust
duty each earn east easy edge else even ever face fact fair fall farm fast feed feel file fill film
find fine fire firm fish five flat flow food foot form four free from fuel full fund gain game gate
gift girl give glad goal gold good grow hair half hall hand hard have head hear heat help here high
hill hold hole home hope host hour huge idea inch into iron item join jump just keep kind king know
lack lake land last late lead left less life lift like line link list live load loan lock long look
lose loss love luck made mail main make many mark mass meal mean meet mile milk mind mine miss mode
moon more most move much must name near neck need news next nice nine none nose note once only open
over pace pack page pair park part pass past path peak pick pink pipe plan play plot plus pool poor
port post pull pure push race rain rank rare rate read real rest rice rich ride ring rise risk road
rock role roll roof room root rule safe sale salt same sand save seat seed seek seem sell send ship
shop show side sign site size skin slow snow soft soil some song soon sort spot star stay step stop
such suit sure take talk tall task team tell term test text than that them then they thin this time
tiny tone tool tour town tree trip true turn type unit upon used vast very view vote wait walk wall
want warm wash wave weak wear week well west what when wide wild will wind wing wish with wood word
work yard year your zero zone
""".split()  # noqa: SIM905


class Prompts:
    def __init__(self, seed: str, conversations: Sequence[Conversation]) -> None:
        self._random = random.Random()  # Not seeded: a server may outlive a run.
        order = random.Random(seed).sample(conversations, len(conversations))
        self._conversations = itertools.cycle(order) if order else None
        self.words = LEAST_WORDS  # In each prompt of random words.

    def of_words(self, count: int) -> Conversation:
        return [{"role": "user", "content": self._text(count)}]

    def next(self) -> Conversation:
        if not self._conversations:
            return self.of_words(self.words)
        first, *rest = next(self._conversations)
        opening, content = self._text(LEAST_WORDS) + "\n", first["content"]
        if isinstance(content, list):
            return [{**first, "content": [{"type": "text", "text": opening}, *content]}, *rest]
        return [{**first, "content": f"{opening}{content}"}, *rest]

    def _text(self, words: int) -> str:
        return " ".join(self._random.choices(_WORDS, k=words))
