/* A small "photo service" with something to find: one thread spends most of its time on a
 * needlessly slow search, a second sorts through a libc callback, and a third is nearly idle. It
 * also fills a large cache at start-up, which is harmless, and leaks a little with each thumbnail.
 * Two more threads take uploads, and stall each other by syncing a journal under a lock.
 *
 * Usage: dprof-demo [SECONDS] */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each step stays a function of its own, so that the profile reads like the source. */
#define STEP static __attribute__((noinline))

enum {
    PALETTE_SIZE = 256,
    PIXEL_COUNT = 16384,
    PHOTO_COUNT = 20000,
    TILE_COUNT = 320,
    TILE_BYTES = 64 * 1024,
    RECEIPT_BYTES = 1024,
    MAX_RECEIPTS = 65536, /* so that a forgotten demo leaks 64 MiB at most */
    JOURNAL_ENTRIES = 1024,
    ENTRY_BYTES = 64,
    DEFAULT_SECONDS = 600,
};

struct image {
    uint32_t pixels[PIXEL_COUNT];
    uint32_t palette[PALETTE_SIZE];
};

static atomic_bool is_closing;
static _Atomic uint32_t checksum; /* keeps the compiler from dropping the work */

static unsigned char *tiles[TILE_COUNT];
static char *_Atomic last_receipt;
static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
static int journal;

STEP void *xmalloc(size_t size_bytes)
{
    void *block = malloc(size_bytes);

    if (!block) {
        fputs("dprof-demo: out of memory\n", stderr);
        exit(1);
    }
    return block;
}

/* Most of the heap, but it never grows. */
STEP void load_tile_cache(void)
{
    for (int i = 0; i < TILE_COUNT; i++)
        tiles[i] = memset(xmalloc(TILE_BYTES), i, TILE_BYTES);
}

/* The leak: nobody frees the receipt that this one replaces. */
STEP void write_receipt(uint32_t photo)
{
    static int count;

    if (count == MAX_RECEIPTS)
        return;

    char *receipt = xmalloc(RECEIPT_BYTES);

    snprintf(receipt, RECEIPT_BYTES, "thumbnail %d, of photo %u", ++count, photo);
    last_receipt = receipt;
}

static uint32_t next_random(uint32_t *state)
{
    return *state = *state * 1664525 + 1013904223;
}

static int colour_distance(uint32_t left, uint32_t right)
{
    int distance = 0;

    for (int shift = 0; shift < 24; shift += 8)
        distance += abs((int)(left >> shift & 0xff) - (int)(right >> shift & 0xff));
    return distance;
}

/* The hot spot: it searches the whole palette again for every pixel. */
STEP uint32_t find_nearest_colour(const struct image *image, uint32_t pixel)
{
    uint32_t nearest = 0;
    int shortest = INT32_MAX;

    for (size_t i = 0; i < PALETTE_SIZE; i++) {
        int distance = colour_distance(pixel, image->palette[i]);

        if (distance < shortest) {
            shortest = distance;
            nearest = image->palette[i];
        }
    }
    return nearest;
}

STEP void reduce_colours(struct image *image)
{
    for (size_t i = 0; i < PIXEL_COUNT; i++)
        image->pixels[i] = find_nearest_colour(image, image->pixels[i]);
}

STEP void blur(struct image *image)
{
    for (int pass = 0; pass < 60; pass++)
        for (size_t i = 1; i < PIXEL_COUNT; i++)
            image->pixels[i] =
                (image->pixels[i - 1] >> 1 & 0x7f7f7f) + (image->pixels[i] >> 1 & 0x7f7f7f);
}

STEP void make_thumbnail(struct image *image, uint32_t *seed)
{
    for (size_t i = 0; i < PIXEL_COUNT; i++)
        image->pixels[i] = image->palette[i % PALETTE_SIZE] = next_random(seed) >> 8;
    blur(image);
    reduce_colours(image);
    checksum += image->pixels[*seed % PIXEL_COUNT] + tiles[*seed % TILE_COUNT][0];
    write_receipt(*seed % PHOTO_COUNT);
}

static void *serve_thumbnails(void *unused)
{
    static struct image image;
    uint32_t seed = 1;

    pthread_setname_np(pthread_self(), "thumbnails");
    while (!is_closing)
        make_thumbnail(&image, &seed);
    return unused;
}

STEP int compare_dates(const void *left, const void *right)
{
    uint32_t first = *(const uint32_t *)left;
    uint32_t second = *(const uint32_t *)right;

    return (first > second) - (first < second);
}

STEP void rebuild_index(uint32_t *seed)
{
    static uint32_t dates[PHOTO_COUNT];

    for (size_t i = 0; i < PHOTO_COUNT; i++)
        dates[i] = next_random(seed);
    qsort(dates, PHOTO_COUNT, sizeof *dates, compare_dates);
    checksum += dates[0];
}

static void *serve_index(void *unused)
{
    uint32_t seed = 2;

    pthread_setname_np(pthread_self(), "index");
    while (!is_closing) {
        rebuild_index(&seed);
        usleep(5000);
    }
    return unused;
}

/* The slow I/O: an entry at a time, and then a sync. Both happen while the lock is held. */
STEP void save_journal(void)
{
    static const char entry[ENTRY_BYTES] = "uploaded";

    pthread_mutex_lock(&journal_lock);
    for (off_t i = 0; i < JOURNAL_ENTRIES; i++)
        checksum += (uint32_t)pwrite(journal, entry, sizeof entry, i * ENTRY_BYTES);
    fsync(journal);
    pthread_mutex_unlock(&journal_lock);
}

static void *serve_journal(void *unused)
{
    pthread_setname_np(pthread_self(), "journal");
    while (!is_closing) {
        save_journal();
        usleep(20000);
    }
    return unused;
}

STEP void accept_upload(void)
{
    pthread_mutex_lock(&journal_lock);
    checksum++;
    pthread_mutex_unlock(&journal_lock);
}

static void *serve_uploads(void *unused)
{
    pthread_setname_np(pthread_self(), "uploads");
    while (!is_closing) {
        accept_upload();
        usleep(500);
    }
    return unused;
}

/* /var/tmp is on a disk more often than /tmp is. The file has no name once it is open. */
static int open_journal(void)
{
    char paths[][40] = {"/var/tmp/dprof-demo-journal-XXXXXX", "/tmp/dprof-demo-journal-XXXXXX"};

    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        int fd = mkstemp(paths[i]);

        if (fd >= 0 && unlink(paths[i]) == 0)
            return fd;
    }
    return -1;
}

int main(int count, char **arguments)
{
    static void *(*const services[])(void *) = {serve_thumbnails, serve_index, serve_journal,
                                                serve_uploads};
    long seconds = count > 1 ? strtol(arguments[1], NULL, 10) : DEFAULT_SECONDS;
    pthread_t threads[sizeof services / sizeof *services];

    if (seconds <= 0) {
        fputs("Usage: dprof-demo [SECONDS]\n", stderr);
        return 2;
    }
    journal = open_journal();
    if (journal < 0) {
        perror("dprof-demo: can't make a file in /var/tmp or /tmp");
        return 1;
    }
    load_tile_cache();
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++) {
        if (pthread_create(&threads[i], NULL, services[i], NULL)) {
            fputs("dprof-demo: can't start a thread\n", stderr);
            return 1;
        }
    }
    sleep((unsigned)seconds);
    is_closing = 1;
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
