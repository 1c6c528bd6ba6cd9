/* Takes each lock of some static structures once. */
#include <mutex>
#include <pthread.h>

struct shard {
    long count;
    pthread_mutex_t lock;
};

struct base {
    long version;
    std::mutex guard;
};

static struct {
    pthread_mutex_t readers;
    pthread_rwlock_t writers;
    shard shards[2][3];
} state;

static struct : base {
    std::mutex own;
} derived;

static std::mutex alone;

static void use(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
}

int main()
{
    use(&state.readers);
    use(&state.shards[1][2].lock);
    pthread_rwlock_wrlock(&state.writers);
    pthread_rwlock_unlock(&state.writers);

    std::lock_guard<std::mutex> first(derived.guard);
    std::lock_guard<std::mutex> second(derived.own);
    std::lock_guard<std::mutex> third(alone);
}
