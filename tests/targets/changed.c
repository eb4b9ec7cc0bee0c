/* A fixed amount of work in two versions. With an argument, `parse` is five times as slow, `sort`
   is faster, `validate` is new and `compress` is gone. Time is counted in the thread's CPU time. */
#include "target.h"

#define STEP(name) \
    FRAME void name(double milliseconds) { BURN_MS(milliseconds); }

STEP(read_input)
STEP(parse)
STEP(validate)
STEP(hash)
STEP(sort)
STEP(join)
STEP(format)
STEP(compress)
STEP(write_output)

FRAME void load(int is_new) {
    read_input(10);
    parse(is_new ? 75 : 15);
    if (is_new)
        validate(30);
}

FRAME void transform(int is_new) {
    hash(10);
    sort(is_new ? 10 : 50);
    join(10);
}

FRAME void save(int is_new) {
    format(10);
    if (!is_new)
        compress(30);
    write_output(10);
}

int main(int argc, char **argv) {
    (void)argv;
    for (int round = 0; round < 8; round++) {
        load(argc > 1);
        transform(argc > 1);
        save(argc > 1);
    }
    return 0;
}
