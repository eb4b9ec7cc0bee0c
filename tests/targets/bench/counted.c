/* Fixed work. A round of BURN is five instructions, and `parse` does ROUNDS of them. */
#include <sys/wait.h>

#include "target.h"

FRAME void parse(void) { BURN(ROUNDS); }
FRAME void render(void) { BURN(3000000); }
FRAME void in_child(void) { BURN(500000); }
FRAME void load(void) { parse(); }

int main(void) {
    load();
    if (fork() == 0) {
        in_child();
        return 0;
    }
    CHECK(wait(NULL) > 0);
    render();
    return 0;
}
