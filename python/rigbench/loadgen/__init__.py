"""The load generator: a client of OpenAI's streaming chat API, in a process of its own."""
