/* The library that plt.c calls. */
void empty(void) {}
