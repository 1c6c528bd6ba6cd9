/* leaks [served]: leaks through every allocation function, beside blocks that it frees. No size
 * depends on the size of a pointer. With `served`, it also describes on standard error the
 * allocator behind each call. */
#include "../sites.h"

#include <dlfcn.h>
#include <malloc.h>
#include <new>

static const char text[] = "twenty-three characters";
static const auto wide = std::align_val_t(128);
static struct mallinfo2 (*glibc_statistics)();

static size_t glibc_bytes()
{
    return glibc_statistics ? glibc_statistics().uordblks : 0;
}

static void describe(const char *site, void *block, size_t glibc_bytes_before)
{
    if (!glibc_statistics)
        return;
    if (glibc_bytes() != glibc_bytes_before)
        fprintf(stderr, "%s: glibc\n", site);
    else
        fprintf(stderr, "%s: another, with %zu usable bytes\n", site, malloc_usable_size(block));
}

/* Makes five blocks, and releases two of them. */
#define LEAKER(name, bytes, allocation, release)                                                   \
    SITE void site_##name()                                                                        \
    {                                                                                              \
        for (int i = 0; i < 5; i++) {                                                              \
            size_t before = glibc_bytes();                                                         \
            void *block = used(allocation);                                                        \
                                                                                                   \
            if (i == 0)                                                                            \
                describe(__func__, block, before);                                                 \
            if (i % 2)                                                                             \
                (release);                                                                         \
        }                                                                                          \
        STATE(3, 3LL * (bytes));                                                                   \
    }

static void *with_posix_memalign(size_t bytes)
{
    void *block = nullptr;

    CHECK(posix_memalign(&block, 256, bytes) == 0);
    CHECK((uintptr_t)block % 256 == 0);
    return block;
}

LEAKER(malloc, 101, malloc(101), free(block))
LEAKER(calloc, 231, calloc(7, 33), free(block))
LEAKER(strdup, sizeof text, strdup(text), free(block))
LEAKER(strndup, 11, strndup(text, 10), free(block))
LEAKER(realloc_null, 55, realloc(nullptr, 55), free(block))
LEAKER(realloc_grown, 5000, realloc(malloc(10), 5000), free(block))
LEAKER(realloc_shrunk, 300, realloc(malloc(4000), 300), free(block))
LEAKER(reallocarray, 450, reallocarray(malloc(10), 9, 50), free(block))
LEAKER(posix_memalign, 700, with_posix_memalign(700), free(block))
LEAKER(aligned_alloc, 640, aligned_alloc(64, 640), free(block))
LEAKER(memalign, 333, memalign(32, 333), free(block))
LEAKER(valloc, 900, valloc(900), free(block))
LEAKER(new, 41, operator new(41), operator delete(block))
LEAKER(new_sized, 57, operator new(57), operator delete(block, 57))
LEAKER(new_array, 73, new char[73], delete[] static_cast<char *>(block))
LEAKER(new_array_sized, 89, operator new[](89), operator delete[](block, 89))
LEAKER(new_nothrow, 121, operator new(121, std::nothrow), operator delete(block, std::nothrow))
LEAKER(new_array_nothrow,
       137, operator new[](137, std::nothrow), operator delete[](block, std::nothrow))
LEAKER(new_aligned, 256, operator new(256, wide), operator delete(block, wide))
LEAKER(new_aligned_sized, 384, operator new(384, wide), operator delete(block, 384, wide))
LEAKER(new_array_aligned, 512, operator new[](512, wide), operator delete[](block, wide))
LEAKER(new_aligned_nothrow,
       768, operator new(768, wide, std::nothrow), operator delete(block, wide, std::nothrow))
LEAKER(new_array_aligned_nothrow,
       896, operator new[](896, wide, std::nothrow), operator delete[](block, 896, wide))

/* glibc gives a block of this size a mapping of its own. */
SITE void site_huge()
{
    free(used(malloc(2 << 20)));
    LEAK(3 << 20);
}

static void *handed_over[10];

SITE void *site_in_thread(void *unused)
{
    for (void *&block : handed_over)
        block = used(malloc(210));
    STATE(2, 420);
    return unused;
}

/* Of the other thread's ten blocks, it frees five and takes three. */
SITE void site_taken_over()
{
    for (int i = 0; i < 5; i++)
        free(handed_over[i]);
    for (int i = 5; i < 8; i++)
        used(realloc(handed_over[i], 1500));
    STATE(3, 4500);
}

static void (*const sites[])() = {
    site_malloc,
    site_calloc,
    site_strdup,
    site_strndup,
    site_realloc_null,
    site_realloc_grown,
    site_realloc_shrunk,
    site_reallocarray,
    site_posix_memalign,
    site_aligned_alloc,
    site_memalign,
    site_valloc,
    site_new,
    site_new_sized,
    site_new_array,
    site_new_array_sized,
    site_new_nothrow,
    site_new_array_nothrow,
    site_new_aligned,
    site_new_aligned_sized,
    site_new_array_aligned,
    site_new_aligned_nothrow,
    site_new_array_aligned_nothrow,
    site_huge,
};

int main(int count, char **)
{
    if (count > 1) {
        void *libc = used(dlopen("libc.so.6", RTLD_NOW));

        glibc_statistics = (struct mallinfo2(*)())used(dlsym(libc, "mallinfo2"));
    }
    wait_for_hooks();
    for (auto site : sites)
        site();
    run_threads(1, site_in_thread);
    site_taken_over();
    return 0;
}
