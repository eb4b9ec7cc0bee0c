// A template, an operator and a lambda, each with parameters that its name must not show.
#include "target.h"

namespace geometry {

template <typename Number, int Size> struct Vector {
    FRAME Vector &operator+=(const Vector &) {
        BURN(SLICE);
        return *this;
    }
};

template <typename Number> FRAME void accumulate(Number, const char *) {
    Vector<Number, 3> sum;
    sum += sum;
}

struct Runner {
    FRAME void operator()(int count) const {
        auto step = [](double start) FRAME { accumulate(start, "step"); };
        step(count);
    }
};

} // namespace geometry

int main() {
    say_ready();
    for (;;)
        geometry::Runner{}(1);
}
