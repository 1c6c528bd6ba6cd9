"""Compares what a memory workload states with what dprof saw, site by site. See workloads/sites.h."""

import collections
import pathlib

import pytest
from suites import extra

both_word_sizes = pytest.mark.parametrize("bits", ["-m64", extra("-m32")], ids=["64", "32"])
LIBRARY = ("-shared", "-fPIC")
SYSTEM_LIBRARIES = pathlib.Path("/usr/lib/x86_64-linux-gnu")

Amount = collections.namedtuple("Amount", "count bytes")


def summed(entries):
    sums = {}
    for site, count, size in entries:
        before = sums.get(site, Amount(0, 0))
        sums[site] = Amount(before.count + int(count), before.bytes + int(size))
    return sums


def stated(output):
    amounts = summed(line.split() for line in output.splitlines() if line.startswith("site_"))
    assert amounts, f"the workload states no site: {output!r}"
    return amounts


def site_of(stack):
    """The innermost site. A stack with none stands for itself, so that it shows as a difference."""
    sites = [name.split("(")[0] for name in stack if name.startswith("site_")]
    return sites[-1] if sites else ";".join(stack)


def rows_of_kind(snapshot, kind="heap"):
    return [row for row in snapshot.rows("outstanding") if row["kind"] == kind]


def outstanding(snapshot, kind="heap"):
    return summed((site_of(row["stack"]), row["count"], row["bytes"]) for row in rows_of_kind(snapshot, kind))


def by_site(snapshot, metric, *options):
    sums = collections.Counter()
    for stack, weight in snapshot.stacks("--metric", metric, *options).items():
        sums[site_of(stack)] += weight
    return dict(sums)


def total(snapshot, metric):
    return snapshot.report("functions", "--metric", metric)["total"]


def counts(amounts):
    return {site: amount.count for site, amount in amounts.items()}


def sizes(amounts):
    return {site: amount.bytes for site, amount in amounts.items()}


def only_sites(amounts):
    return {site: amount for site, amount in amounts.items() if site.startswith("site_")}


def own_errors(errors):
    """The command's standard error, without dprof's messages."""
    return [line for line in errors.splitlines() if not line.startswith("dprof:")]


def record_heap(record, *command, options=(), **settings):
    return record("-c", "heap", *options, "--", *command, **settings)
