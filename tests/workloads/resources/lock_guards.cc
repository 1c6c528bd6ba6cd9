/* Takes C++'s standard locks, each 1,000 times. */
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <thread>

namespace shop
{
std::shared_timed_mutex prices;
std::recursive_timed_mutex orders;

class Basket
{
    long count = 0;
    std::mutex guard;

  public:
    __attribute__((noinline)) void add()
    {
        std::lock_guard<std::mutex> held(guard);

        count++;
    }
};
} // namespace shop

static void browse(shop::Basket *basket)
{
    for (int i = 0; i < 500; i++) {
        std::shared_lock<std::shared_timed_mutex> reading(shop::prices);
        std::unique_lock<std::recursive_timed_mutex> ordering(shop::orders,
                                                              std::chrono::minutes(1));

        basket->add();
    }
}

int main()
{
    auto basket = std::make_unique<shop::Basket>();
    std::thread other(browse, basket.get());

    browse(basket.get());
    other.join();
}
