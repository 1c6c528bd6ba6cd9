/* An allocator, as a library or as a part of a program. It calls mmap under its lock, both in its
 * constructor and in malloc, and its functions call each other by their public names. */
#include "../sites.h"

#include <malloc.h>
#include <new>
#include <sys/mman.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char *next, *end;
static int new_count;

static char *map(size_t bytes)
{
    void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(start != MAP_FAILED);
    return static_cast<char *>(start);
}

/* Nothing is used twice, so every block is zeroed. Its size lies just below it. */
void *memalign(size_t alignment, size_t size) noexcept
{
    size_t needed = sizeof size + alignment + size;

    pthread_mutex_lock(&mutex);
    if (needed > (size_t)(end - next)) {
        next = map(needed + PAGE);
        end = next + needed + PAGE;
    }
    char *block = next + sizeof size;

    block += -(uintptr_t)block % alignment;
    next = block + size;
    pthread_mutex_unlock(&mutex);
    memcpy(block - sizeof size, &size, sizeof size);
    return block;
}

size_t malloc_usable_size(void *ptr) noexcept
{
    return ptr ? static_cast<size_t *>(ptr)[-1] : 0;
}

void *malloc(size_t size) noexcept
{
    return memalign(16, size);
}

void free(void *) noexcept
{
}

void *calloc(size_t nmemb, size_t size) noexcept
{
    return malloc(nmemb * size);
}

void *realloc(void *ptr, size_t size) noexcept
{
    size_t old_size = malloc_usable_size(ptr);
    void *block = malloc(size);

    if (ptr)
        memcpy(block, ptr, old_size < size ? old_size : size);
    free(ptr);
    return block;
}

void *aligned_alloc(size_t alignment, size_t size) noexcept
{
    return memalign(alignment, size);
}

void *valloc(size_t size) noexcept
{
    return memalign(PAGE, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) noexcept
{
    *memptr = memalign(alignment, size);
    return 0;
}

void *operator new(size_t bytes)
{
    new_count++;
    return malloc(bytes);
}

void operator delete(void *block) noexcept
{
    free(block);
}

static void reserve()
{
    pthread_mutex_lock(&mutex);
    map(3 * PAGE);
    pthread_mutex_unlock(&mutex);
}

SITE void site_constructor()
{
    used(malloc(4321));
}

__attribute__((constructor)) static void start()
{
    reserve();
    site_constructor();
    state("site_constructor", 1, 4321);
}

__attribute__((destructor)) static void finish()
{
    fprintf(stderr, "the arena served operator new %d times\n", new_count);
}
