/* Grows for four seconds in the ways of a C++ service, and frees what it can at its exit. In the
 * order of their growth: a vector and a string that double, a cache, cycles, and a plain leak. */
#include "../sites.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace
{

struct Peer {
    std::shared_ptr<Peer> other;
    char name[500];
};

std::vector<long> readings;
std::string journal;
std::map<int, std::vector<char>> cache;

} // namespace

SITE void add_readings(int step)
{
    for (int i = 0; i < 5000; i++)
        readings.push_back(step);
}

SITE void extend_journal()
{
    used(&journal.append(20000, 'j'));
}

SITE void remember(int step)
{
    cache[step].assign(6000, 'c');
}

SITE void pair_up()
{
    auto first = std::make_shared<Peer>();

    first->other = std::make_shared<Peer>();
    first->other->other = first;
}

SITE void drop_buffer()
{
    used(new char[200]);
}

int main()
{
    for (int step = 0; step < 800; step++) {
        add_readings(step);
        extend_journal();
        remember(step);
        pair_up();
        drop_buffer();
        usleep(5000);
    }
}
