// Allocates known amounts with `new`, and catches the exception of one that fails.
#include <cstdint>
#include <new>

#include "target.h"

struct Order {
    char text[4096];
};
struct alignas(256) Aligned {
    char text[8192];
};
static void *volatile last;

extern "C" FRAME void keep_orders() {
    for (int count = 0; count < 2048; count++)
        last = new Order;
}

extern "C" FRAME void keep_others() {
    for (int count = 0; count < 256; count++) {
        last = new Aligned;
        last = new (std::nothrow) char[8192];
    }
    last = new char[2 << 20];
}

extern "C" FRAME void churn() {
    for (int count = 0; count < 2048; count++) {
        delete static_cast<Order *>(last = new Order);
        delete[] static_cast<char *>(last = new char[60 << 10]);
    }
}

int main(int count, char **) {
    keep_orders();
    keep_others();
    churn();
    static volatile size_t too_much = SIZE_MAX / 4;
    try {
        if (count > 1)
            last = new char[too_much];
    } catch (const std::bad_alloc &) {
        say("caught");
    }
}
