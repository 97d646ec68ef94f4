"""What the engine runs on: the compiler, vector registers, threads and memory."""
