"""Reading numeric answers out of replies, as specified in docs/reading-answers.md."""
