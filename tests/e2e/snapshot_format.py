"""A second reader and writer of snapshots, written from docs/reference/format.md alone. Tests hold
dprof and the specification to each other with it, and make files that dprof never would."""

import collections
import io
import itertools

import zstandard

HEADER = bytes.fromhex("5d2a4d18 0c000000") + b"DPROFSNP"
KEYFRAME, PROPERTY, NOTICE, SYMBOLS, THREAD_NAMES, CELLS, TICK, END, THREAD_FACTS = range(1, 10)
STRINGS, MODULES, LOCATIONS, FRAMES, STACKS, THREADS, OBJECTS, SERIES = range(16, 24)
SAMPLES, RATE, CPU, WAIT, PAUSED_TIME, HOOKED_TIME = 1, 5, 9, 11, 30, 60
ALLOC_BYTES, ALLOC_COUNT, ALLOC_SIZE, GROWTH_BYTES, MAPPED_BYTES, OPEN_FDS = 12, 13, 14, 15, 18, 19
(ESTIMATED, DROPPED, LIVE_COUNT, SHORT_LIVED, MAPPED_COUNT, UNJOINED_THREADS, LEFT_BYTES, LEFT_COUNT,
 RSS_ANONYMOUS, RSS_FILES, RSS_SHARED) = range(31, 42)
MEMORY_LIMIT, MEMORY_CHARGED, UNREACHABLE_BYTES, UNREACHABLE_COUNT, SCANS = range(82, 87)
AFTER_PEAK = 1 << 37


def numbers(*values):
    out = bytearray()
    for value in values:
        while value >= 0x80:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def signed(value):
    return 2 * value if value >= 0 else -2 * value - 1


def bucket_of(value):
    shift = max(value.bit_length() - 4, 0)
    return 8 * shift + (value >> shift)


def counted(*items):
    return b"".join(numbers(len(item)) + item for item in items)


def record(kind, body=b""):
    return numbers(kind) + counted(body)


def snapshot(*blocks, version=1):
    compressor = zstandard.ZstdCompressor(write_checksum=True, write_content_size=True)
    return HEADER + version.to_bytes(4, "little") + b"".join(map(compressor.compress, blocks))


def one_function(name=b"work"):
    """The records of a tick with 1 ms in one function. Its thread, module, file and command have the
    same name."""
    return b"".join([
        record(KEYFRAME),
        *(record(PROPERTY, counted(key, name)) for key in (b"name", b"command")),
        record(STRINGS, counted(name)),
        record(MODULES, numbers(4, 1, 0, 0, 0)),
        record(LOCATIONS, numbers(4, 0, 1, 1, 7)),
        record(FRAMES, numbers(2, 1, 0x1000)),
        record(STACKS, numbers(2, 0, 1)),
        record(THREADS, numbers(3, 10, 10, 0)),
        record(SERIES, numbers(4, CPU, 1, 1, 0)),
        record(SYMBOLS, numbers(2, 2, 3)),
        record(THREAD_NAMES, numbers(1, 1)),
        record(CELLS, numbers(10**6, 0, 1, 2)),
        record(TICK, numbers(0, 10**8)),
    ])


class Writer:
    """Makes a recording from a description, so that a test knows every number in it."""

    def __init__(self, **properties):
        self.body = record(KEYFRAME) + b"".join(
            record(PROPERTY, counted(key.encode(), value.encode())) for key, value in properties.items())
        self.ids = collections.defaultdict(dict)
        self.tick_count = 0

    def define(self, table, *fields):
        known = self.ids[table]
        if fields not in known:
            known[fields] = len(known) + 1
            first = known[fields] - fields[0] if table == STACKS and fields[0] else fields[0]
            self.body += record(table, counted(first) if table == STRINGS else numbers(len(fields), first, *fields[1:]))
        return known[fields]

    def string(self, text):
        return self.define(STRINGS, text.encode(errors="surrogateescape")) if text else 0

    def frame(self, text):
        """Takes function, module!function or module!function@file:line."""
        module, _, rest = text.rpartition("!")
        function, _, place = rest.partition("@")
        file, _, line = place.rpartition(":")
        location = self.define(LOCATIONS, 0, self.string(function), self.string(file), int(line or 0))
        frame = self.define(FRAMES, self.define(MODULES, self.string(module or "app"), 0, 0, 0), location)
        self.body += record(SYMBOLS, numbers(2 * frame, 2 * location, 3))
        return frame

    def add(self, stack, value, thread="main", tid=10, pid=10, state=None, on="", metric=CPU, detail=0):
        """The stack is a list of frames, the root first. A state makes it a wait."""
        leaf = 0
        for text in stack:
            leaf = self.define(STACKS, leaf, self.frame(text))
        who = self.define(THREADS, pid, tid, 0)
        what = self.define(OBJECTS, self.string(state), self.string(on), 0) if state else 0
        series = self.define(SERIES, WAIT if state else metric, who, leaf, what)
        samples = self.define(SERIES, SAMPLES, 0, 0, 0)
        name = self.string(thread)
        self.body += record(THREAD_NAMES, numbers(who, name))
        self.body += record(CELLS, numbers(1, 1, series, detail, signed(value)))
        if metric == CPU:
            self.body += record(CELLS, numbers(1, 0, samples, 2))

    def add_plain(self, metric, value):
        series = self.define(SERIES, metric, 0, 0, 0)
        self.body += record(CELLS, numbers(1, 0, series, signed(value)))

    def tick(self):
        self.body += record(TICK, numbers(self.tick_count * 10**8, 10**8))
        self.tick_count += 1

    def save(self, path):
        path.write_bytes(snapshot(self.body + record(END)))
        return path


class HeapWriter(Writer):
    """Plays allocations as the collector would record them."""

    def __init__(self, **properties):
        super().__init__(**{"name": "heap", "pids": "10", "collect": "cpu,wall,heap", **properties})
        self.changes = []

    def malloc(self, stack, size, count=1, **thread):
        """Returns what `free` takes."""
        self.add(stack, size * count, metric=ALLOC_BYTES, **thread)
        self.add(stack, count, metric=ALLOC_COUNT, **thread)
        self.add(stack, count, metric=ALLOC_SIZE, detail=bucket_of(size), **thread)
        self.changes.append((stack, size * count, count, 0, thread))
        return stack, size * count, count, self.tick_count, thread

    def free(self, blocks):
        stack, size, count, birth, thread = blocks
        self.changes.append((stack, -size, -count, 0 if birth == self.tick_count else 1 + 100 * birth, thread))

    def tick(self):
        heights = [0, *itertools.accumulate(change[1] for change in self.changes)]
        for index, (stack, size, count, detail, thread) in enumerate(self.changes):
            side = AFTER_PEAK if index >= heights.index(max(heights)) else 0
            self.add(stack, size, metric=GROWTH_BYTES, detail=detail | side, **thread)
            self.add(stack, count, metric=LIVE_COUNT, detail=detail, **thread)
        self.changes = []
        self.add_plain(ALLOC_COUNT, 0)
        self.add_plain(OPEN_FDS, 0)
        super().tick()


class Fields(io.BytesIO):
    def has_more(self):
        return self.tell() < len(self.getbuffer())

    def number(self):
        value = shift = 0
        while (byte := self.read(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def signed(self):
        value = self.number()
        return ~(value >> 1) if value & 1 else value >> 1

    def counted(self):
        return self.read(self.number())


def records(data):
    assert data[:20] in [HEADER + version.to_bytes(4, "little") for version in (1, 2)]
    data = data[20:]
    while data:
        decompressor = zstandard.ZstdDecompressor().decompressobj()
        block = Fields(decompressor.decompress(data))
        data = decompressor.unused_data
        while block.has_more():
            yield block.number(), Fields(block.counted())


class Reader:
    def __init__(self, data):
        self.tables, self.symbols = {}, {}
        self.open_cells, self.cpu = collections.Counter(), collections.Counter()
        for kind, body in records(data):
            if kind == KEYFRAME:
                self.tables = {table: [None] for table in range(STRINGS, SERIES + 1)}
                self.open_cells.clear()
            elif kind in self.tables:
                self.define(kind, body)
            elif kind == SYMBOLS:
                self.read_symbols(body)
            elif kind == CELLS:
                self.read_cells(body)
            elif kind == TICK:
                self.cpu.update(self.open_cells)
                self.open_cells.clear()

    def define(self, kind, body):
        table = self.tables[kind]
        width = 0 if kind == STRINGS else body.number()
        while body.has_more():
            entry = [body.number() for _ in range(width)] if width else body.counted().decode()
            if kind in (LOCATIONS, STACKS) and entry[0]:
                entry[0] = len(table) - entry[0]
            table.append(entry)

    def chain(self, kind, entry):
        """The second field of an entry and of its ancestors, the outermost first."""
        fields = []
        while entry:
            entry, field = self.tables[kind][entry][:2]
            fields.insert(0, field)
        return fields

    def frame(self, entry):
        module, offset = self.tables[FRAMES][entry][:2]
        path, build_id, kind, variant = self.tables[MODULES][module][:4]
        return self.tables[STRINGS][path], (self.tables[STRINGS][build_id], variant), kind, offset

    def read_symbols(self, body):
        frame = location = 0
        while body.has_more():
            frame, location, rank = frame + body.signed(), location + body.signed(), body.number()
            if rank >= self.symbols.get(self.frame(frame), (0,))[0]:
                names = [self.tables[STRINGS][name] for name in self.chain(LOCATIONS, location)]
                self.symbols[self.frame(frame)] = rank, names

    def read_cells(self, body):
        scale, has_details, series = body.number(), body.number(), 0
        while body.has_more():
            series += body.number()
            if has_details:
                body.number()
            value = body.signed() * scale
            metric, _, stack = self.tables[SERIES][series][:3]
            if metric == CPU and value:
                self.open_cells[tuple(map(self.frame, self.chain(STACKS, stack)))] += value

    def names(self, frame):
        path, _, kind, offset = frame
        unnamed = path.rsplit("/", 1)[-1] + (f"+{offset:#x}" if kind <= 1 else "")
        return self.symbols.get(frame, (0, [unnamed]))[1]

    def stacks(self):
        stacks = collections.Counter()
        for frames, value in self.cpu.items():
            stacks[tuple(name for frame in frames for name in self.names(frame))] += value
        return stacks
