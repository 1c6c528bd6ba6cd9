/* A library for plugin_host, which is a C program: libstdc++ arrives late, and outside the global
 * scope. Its exceptions and its thread's exit unwind through operator new and the thread's start.
 */
#include "../sites.h"

#include <new>

extern "C" void plugin_run(long bytes);

static volatile size_t too_much = SIZE_MAX - 2 * PAGE;
static int destroyed_count, handler_count;

class Guard
{
    char *block = new char[50];

  public:
    ~Guard()
    {
        delete[] block;
        destroyed_count++;
    }
};

template <typename Exception, typename Action> static bool throws(Action action)
{
    try {
        Guard guard;

        action();
    } catch (const Exception &) {
        return true;
    }
    return false;
}

static void give_up_at_second_call()
{
    if (++handler_count == 2)
        std::set_new_handler(nullptr);
}

static void *exit_under_guard(void *)
{
    Guard guard;

    pthread_exit(&destroyed_count);
}

SITE void site_after_exceptions(long bytes)
{
    used(new char[bytes]);
    STATE(1, bytes);
}

void plugin_run(long bytes)
{
    CHECK(throws<int>([] { throw 7; }));
    CHECK(throws<std::bad_alloc>([] { used(operator new(too_much)); }));
    CHECK(throws<std::bad_alloc>([] { used(operator new[](too_much, std::align_val_t(64))); }));
    CHECK(!operator new(too_much, std::nothrow));
    std::set_new_handler(give_up_at_second_call);
    CHECK(throws<std::bad_alloc>([] { used(operator new[](too_much)); }));
    CHECK(handler_count == 2);
    std::set_new_handler([] { throw std::bad_alloc(); });
    CHECK(!operator new[](too_much, std::nothrow));
    CHECK(join(start_thread_or_die(exit_under_guard, nullptr)) == &destroyed_count);
    CHECK(destroyed_count == 5);
    site_after_exceptions(bytes);
}
