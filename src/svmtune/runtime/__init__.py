"""What the engine runs on: the compiler, SIMD, threads and memory."""
