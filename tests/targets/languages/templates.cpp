// GCC puts an expression in the symbol of `std::swap`, and `crunch` has a type that is nested 40 deep.
#include "target.h"
#include <utility>

struct Record {
    Record() = default;
    FRAME Record(Record &&) { BURN(SLICE); }
    Record &operator=(Record &&) { return *this; }
};

template <class T> struct Stage {};
template <int N> struct Deep { using type = Stage<typename Deep<N - 1>::type>; };
template <> struct Deep<0> { using type = int; };
template <class T> FRAME void crunch() { BURN(SLICE); }

int main() {
    Record left, right;
    say_ready();
    for (;;)
        std::swap(left, right), crunch<Deep<40>::type>();
}
