/* A function with a source file of its own, for the options that select by file. */
FRAME void relay(void (*callee)(void)) { callee(); }
