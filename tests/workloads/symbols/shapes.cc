// Spends its time in a method that is inlined into a template.
#include "../workload.h"

namespace shapes
{

struct Circle {
    __attribute__((always_inline)) void trace(long steps) const
    {
        SPIN(steps);
    }
};

template <typename Shape> __attribute__((noinline)) void draw(const Shape &shape, int length_ms)
{
    for (int64_t end_us = cpu_us() + length_ms * 1000L; cpu_us() < end_us;)
        shape.trace(300000);
}

} // namespace shapes

int main(int count, char ** /*arguments*/)
{
    shapes::draw(shapes::Circle{}, 300 * count);
    return 0;
}
