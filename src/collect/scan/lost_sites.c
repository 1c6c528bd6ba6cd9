#include "collect/scan/lost_sites.h"

#include "collect/record/symbol_records.h"
#include "heap/glibc.h"

#define MAX_STRETCH 1.25 /* of sampled blocks' weights, to fit the total */

struct lost_site {
    pid_t pid;
    uint32_t site;
    struct lost_amount amount;
};

/* By whether they are of sampled blocks, which stand for others too. */
struct tally {
    uint32_t site;
    double bytes[2];
    double counts[2];
};

struct matching {
    VEC(struct tally) tallies;
    struct map places; /* by site, 1 + an index in those */
    double piece_bytes[2];
    double counts[2];
};

static void write_site(struct lost_sites *sites, struct lost_site lost, int64_t sign)
{
    totals_put(&sites->totals, METRIC_UNREACHABLE_BYTES, lost.site, 0, sign * lost.amount.bytes);
    totals_put(&sites->totals, METRIC_UNREACHABLE_COUNT, lost.site, 0, sign * lost.amount.count);
}

static void take_back(struct lost_sites *sites, pid_t pid)
{
    size_t kept = 0;

    vec_for_each_value (struct lost_site, lost, &sites->written) {
        if (lost.pid == pid)
            write_site(sites, lost, -1);
        else
            sites->written.items[kept++] = lost;
    }
    sites->written.count = kept;
}

/* A block that was lost at the pause can't have been freed since, so it is still in the table. */
static void match(struct matching *matching, const struct job *job, struct allocation block)
{
    struct piece piece = pieces_find(&job->pieces, block.key - 1);

    if (block.timestamp > job->timestamp || piece_state(piece) != PIECE_UNREACHED)
        return;

    struct address_span span = piece_span(piece);
    uint64_t piece_bytes = span.end - span.start - (job->has_chunks ? GLIBC_WORD_BYTES : 0);
    bool is_sampled = block.count != 1 || block.bytes > piece_bytes;

    if (!map_get(&matching->places, block.site)) {
        vec_push(&matching->tallies, (struct tally){.site = block.site});
        map_put(&matching->places, block.site, matching->tallies.count);
    }

    struct tally *tally = &matching->tallies.items[map_get(&matching->places, block.site) - 1];

    tally->bytes[is_sampled] += (double)block.bytes;
    tally->counts[is_sampled] += (double)block.count;
    matching->piece_bytes[is_sampled] += (double)piece_bytes * (double)block.count;
    matching->counts[is_sampled] += (double)block.count;
}

static void add_site(struct lost_sites *sites, struct lost_site lost, struct lost_amount *sum)
{
    if (lost.amount.bytes <= 0 && lost.amount.count <= 0)
        return;
    vec_push(&sites->written, lost);
    write_site(sites, lost, 1);
    sum->bytes += lost.amount.bytes;
    sum->count += lost.amount.count;
}

/* The scan has counted every lost block, so the sampled ones are scaled to that. What they can't
 * stand for is from before the hooks. */
struct lost_amount lost_sites_charge(struct lost_sites *sites, struct recorder *recorder,
                                     const struct job *job, const struct allocation_table *blocks,
                                     uint32_t thread)
{
    struct persistent *persistent = &recorder->persistent;
    struct matching matching = {0};
    struct lost_amount sum = {0};
    uint64_t cursor = 0;

    take_back(sites, job->pid);
    for (struct allocation block;
         blocks && job->totals.lost_count && allocation_table_next(blocks, &cursor, &block);)
        match(&matching, job, block);

    double rest_bytes = MAX((double)job->totals.lost_bytes - matching.piece_bytes[false], 0);
    bool is_fitted =
        matching.piece_bytes[true] > 0 && rest_bytes <= matching.piece_bytes[true] * MAX_STRETCH;
    double scale = is_fitted ? rest_bytes / matching.piece_bytes[true] : 1;

    vec_for_each (const struct tally, tally, &matching.tallies)
        add_site(sites,
                 (struct lost_site){
                     job->pid,
                     tally->site,
                     {(int64_t)(tally->bytes[false] + tally->bytes[true] * scale + 0.5),
                      (int64_t)(tally->counts[false] + tally->counts[true] * scale + 0.5)}},
                 &sum);
    if (!is_fitted && rest_bytes > matching.piece_bytes[true])
        add_site(sites,
                 (struct lost_site){job->pid,
                                    persistent_site(persistent, thread,
                                                    symbol_records_marker(&persistent->catalog, 0,
                                                                          MARKER_UNRECORDED)),
                                    {(int64_t)(rest_bytes - matching.piece_bytes[true]),
                                     MAX((int64_t)job->totals.lost_count - sum.count, 1)}},
                 &sum);
    recorder_add_count(recorder, METRIC_SCANS, 1);
    vec_free(&matching.tallies);
    map_free(&matching.places);
    return sum;
}

void lost_sites_flush(struct lost_sites *sites, struct recorder *recorder, uint64_t start_ns,
                      uint64_t end_ns)
{
    totals_flush(&sites->totals, &recorder->persistent, &recorder->ticks, start_ns, end_ns);
}

void lost_sites_keep_ids(struct lost_sites *sites, struct catalog_copy *copy)
{
    vec_for_each (struct lost_site, lost, &sites->written)
        persistent_keep(copy, TABLE_SERIES, &lost->site);
}

void lost_sites_free(struct lost_sites *sites)
{
    vec_free(&sites->written);
    totals_free(&sites->totals);
}
