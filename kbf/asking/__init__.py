"""How questions are put to an endpoint, as pure functions of the outcomes so far."""
