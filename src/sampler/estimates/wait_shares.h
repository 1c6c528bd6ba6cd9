/* Divides a thread's time off a CPU among wait sites.
 *
 * The scheduler gives the totals. A wait whose site is known adds its time to that site. It also
 * gives the site a weight, for the waits like it that sampling has missed. The time of all the
 * unseen waits is divided by those weights. A zeroed structure is empty. */
#ifndef DPROF_SAMPLER_ESTIMATES_WAIT_SHARES_H
#define DPROF_SAMPLER_ESTIMATES_WAIT_SHARES_H

#include "sampler/blocked/wait_sites.h"

/* Evidence of time on a CPU that the scheduler's total has no room for, if it was stolen. */
enum stolen_claim {
    CLAIM_LATE_SAMPLES, /* the beats that they skipped */
    CLAIM_QUICK_CALLS,  /* what the samples of their returns couldn't be given */
    CLAIM_KINDS,
};

struct wait_share {
    struct wait_site *site;
    int64_t time_ns;   /* that is still to be delivered */
    double weight_ns;  /* fades as unseen time is divided */
    double wake_count; /* lately */
    double holes_ns;   /* in the CPU samples next to its waits, beyond a light call's; it fades */
    double claims_ns[CLAIM_KINDS]; /* they fade too */
};

/* An amount below 0 was counted too early, and is taken from later ones. */
struct wait_shares {
    VEC(struct wait_share) list;
    int64_t blocked_ns;   /* unseen, with the delay after each wake-up */
    int64_t brief_ns;     /* the part of that in very brief waits, for which no others can stand */
    int64_t preempted_ns; /* unseen */
    int64_t delay_ns;     /* the part of all blocked time that came after a wake-up */
    int64_t rounding_ns;
    bool has_uneven_weights; /* so a tick has too few finds for its own division */
    int64_t stolen_ns;       /* on a CPU, and not run time by the scheduler */
};

/* Valid until the next call. */
struct wait_share *wait_shares_of(struct wait_shares *shares, struct wait_site *site);
/* For a blocked wait that was seen, and stands for that many wake-ups. */
void wait_shares_weigh(struct wait_shares *shares, struct wait_site *site, double weight_ns,
                       double wake_count);
/* Of the sites of blocked waits. */
double wait_shares_weight_ns(const struct wait_shares *shares);
/* Gives the site that much of the unseen time. */
void wait_shares_assign(struct wait_shares *shares, struct wait_site *site, int64_t time_ns);
/* For a very brief wait that has a site. It gets those of this tick that had none. */
void wait_shares_claim_brief(struct wait_shares *shares, struct wait_site *site);
/* Makes the weights of blocked waits so small that the next finds outweigh them. */
void wait_shares_lighten(struct wait_shares *shares);
/* Whether there is much unseen time, and hardly a wait with callers to stand for it. */
bool wait_shares_lack_sites(const struct wait_shares *shares);
/* CPU samples include what a hypervisor steals in brief stretches, but not in long ones. So stolen
 * time counts only as far as nothing else fills `room_ns`. Returns how much that is. */
int64_t wait_shares_take_stolen(struct wait_shares *shares, int64_t room_ns);
/* Returns what is left of the time. */
int64_t wait_shares_pay_claims(struct wait_shares *shares, enum stolen_claim kind, int64_t time_ns);
/* Divides time that was stolen in the calls that waited, by their holes. */
void wait_shares_add_delay(struct wait_shares *shares, int64_t time_ns);
/* To polls, time that is stolen from a running thread looks like unseen waits. As far as CPU
 * samples have it too, so that it doesn't fit in `room_ns`, this takes it off those. */
void wait_shares_drop_stolen(struct wait_shares *shares, int64_t room_ns);
/* Gives the unseen time to sites, and to "[unsampled]" if none has a weight. */
void wait_shares_divide(struct wait_shares *shares, struct wait_sites *sites);
/* Delivers `room_ns` at most, and keeps up to `kept_ns` of the rest. Returns what it delivered. */
int64_t wait_shares_deliver(struct wait_shares *shares, const struct sample_sink *sink,
                            struct thread *thread, int64_t room_ns, int64_t kept_ns);
void wait_shares_mark(const struct wait_shares *shares);
void wait_shares_free(struct wait_shares *shares);

#endif
