from frugalfed.rounds.exchange import Exchange as Exchange
