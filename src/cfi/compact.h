/* Reduces a row of an unwind table to the compact rule, which follows only sp, fp and the pc. */
#ifndef DPROF_CFI_COMPACT_H
#define DPROF_CFI_COMPACT_H

#include "arch/frame_abi.h"
#include "cfi/table.h"

/* Gives RULE_MISSING if no FDE covers the address, and RULE_COMPLEX if its row is unreadable or has
 * no compact form. */
struct unwind_rule cfi_compact_rule(const struct cfi_table *table, uint64_t address,
                                    const struct frame_abi *abi);

#endif
