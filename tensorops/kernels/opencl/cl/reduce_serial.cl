// Reduce, then map, on a CPU: a work-item takes whole lines, and reads them again from its cache.
//
//   TURNED  if not 0, lines are rows of at most this length, and are turned to get a lane each
//   STRIP   vectors of neighbouring lines that are taken together, so that long runs are read
//   BATCH   vectors that are combined plainly before they join the running totals

#define EACH_IN_STRIP(v) for (int v = 0; v < vectors; v++)
#define PLACE_IN_STRIP(v) advance(corner, launch.step, v * WIDTH)
#define SPAN_IN_STRIP(v) ((Span){columns - v * WIDTH, 1})
#define STEP_ALONG(k, access) (ALONG && access == ADJACENT ? 1 : launch.along[k])
#define ELEMENT(k, name, dtype, access) (FIRST(name) + place.at[k] + at * STEP_ALONG(k, access))

#if TURNED
// Vector `at` of an operand holds that element of each line.
#define ROW_LENGTH min(launch.length, (index)TURNED)
#define SPAN_IN_ROW(at) ((Span){ROW_LENGTH - at, 1})
#define EACH_BLOCK(at) for (index at = 0; at < (TURNED <= WIDTH ? 1 : ROW_LENGTH); at += WIDTH)
#define DECLARE_TURNED(k, name, dtype, access)                                                    \
    RAW(dtype) name##_turned[(TURNED + WIDTH - 1) & -WIDTH];
#define BLOCK_VECTORS (TURNED < WIDTH ? TURNED : WIDTH)
#define TURN_IN(k, name, dtype, access)                                                           \
    EACH_BLOCK(at) {                                                                              \
        RAW(dtype) block[WIDTH];                                                                  \
        fetch_turned_##dtype(block, ELEMENT(k, name, dtype, access), access, launch.along[k],     \
                             SPAN_IN_ROW(at), launch.step[k], columns, columns - WIDTH,           \
                             (long)launch.step[k] * ROWS_AHEAD);                                  \
        UNROLL for (int j = 0; j < BLOCK_VECTORS; j++) name##_turned[at + j] = block[j];          \
    }
#define TURN_OUT(k, name, dtype, access)                                                          \
    EACH_BLOCK(at) {                                                                              \
        RAW(dtype) block[WIDTH];                                                                  \
        EACH_LANE(j) block[j] = j < BLOCK_VECTORS ? name##_turned[at + j] : (RAW(dtype))0;        \
        turn_##dtype(block);                                                                      \
        EACH_LANE(j) name##_turned[at + j] = block[j];                                            \
    }                                                                                             \
    if (access == ADJACENT && streams && columns >= WIDTH) { /* the rows follow each other */     \
        STORED(dtype) *held = (STORED(dtype) *)reserve(&name##_outbox, FIRST(name) + place.at[k], \
                                                       WIDTH * ROW_LENGTH * sizeof *held);        \
        EACH_LANE(j) EACH_BLOCK(at)                                                               \
            UNALIGNED(dtype, private, held + j * ROW_LENGTH + at) = name##_turned[at + j];        \
    } else {                                                                                      \
        for (int j = 0; j < min(columns, (index)WIDTH); j++)                                      \
            EACH_BLOCK(at) put_##dtype(ELEMENT(k, name, dtype, access) + j * launch.step[k],      \
                                       access, launch.along[k], SPAN_IN_ROW(at),                  \
                                       name##_turned[at + j]);                                    \
    }
#define SCAN(k, name, dtype, access) values.name = decode_##dtype(name##_turned[at]);
#define GIVE(k, name, dtype, access) name##_turned[at] = encode_##dtype(values.name);
#else
#define DECLARE_TURNED(k, name, dtype, access)
#define TURN_IN(k, name, dtype, access)
#define TURN_OUT(k, name, dtype, access)
#define SCAN LOAD
#define GIVE(k, name, dtype, access)                                                              \
    POST(name, dtype, ELEMENT(k, name, dtype, access), access, launch.step[k], span,              \
         encode_##dtype(values.name))
#endif
#define GIVE_SUMMARY(k, name, dtype, access)                                                      \
    if (ALONG || launch.step[k] != 1) STORE_SUMMARY(k, name, dtype, access)                       \
    else put_##dtype(FIRST(name) + place.at[k], ADJACENT, 1, span,                                \
                     ENCODE_SUMMARY(dtype, line.name));
#define OPEN(k, name, dtype, access) OUTBOX(name##_outbox, (TURNED + 1) * sizeof(RAW(dtype)))
#define CLOSE(k, name, dtype, access) close_outbox(&name##_outbox);

INLINE void merge_lanes(int stage, Terms *batch, Terms more, Span span) {
    if (ALONG && !is_whole(span)) {
        Terms nothing;
        CLEAR(stage, nothing);
        LANES(REAL) number;
        EACH_LANE(j) number.lane[j] = j;
        EACH_SLOT(s) more.slot[s] = number.all < (REAL)span.left ? more.slot[s] : nothing.slot[s];
    }
    EXTEND(stage, *batch, more);
}

// Scanning announces what it reads next. Mapping reads from the cache, and announces the next line.
// Across lines both announce later rows: past the last one, those of the next strip.
#define ROWS_LATER(k)                                                                             \
    (at < last_rows ? (long)BATCH * launch.along[k]                                               \
                    : launch.walk.axis[0].stride[k] - (long)(last_rows - first) * launch.along[k])
#define ANNOUNCE(k, name, dtype, access, skip)                                                    \
    if (!TURNED && WIDTH > 1)                                                                     \
        PREFETCH(ELEMENT(k, name, dtype, access) +                                                \
                 (ALONG ? skip + AHEAD / (int)sizeof(STORED(dtype)) : ROWS_LATER(k)));
#define ANNOUNCE_SCAN(k, name, dtype, access) ANNOUNCE(k, name, dtype, access, 0)
#define ANNOUNCE_MAP(k, name, dtype, access)                                                      \
    ANNOUNCE(k, name, dtype, access, launch.walk.axis[0].stride[k])

// Runs the statements for each vector of place `v` from `at` up to `stop`.
#if ALONG
#define EACH_VECTOR(v, at, stop, statements)                                                      \
    for (; at + WIDTH <= stop; at += WIDTH) { const Span span = WHOLE; statements }               \
    if (WIDTH > 1 && at < stop) { const Span span = {(stop - at) % WIDTH, 1}; statements }
#else
#define EACH_VECTOR(v, at, stop, statements)                                                      \
    WITH_SPAN(SPAN_IN_STRIP(v), for (; at < stop; at++) { statements })
#endif
#define SCAN_VECTOR                                                                               \
    Values values = values_at(at);                                                                \
    SCANNED(ANNOUNCE_SCAN) SCANNED(SCAN)                                                          \
    merge_lanes(stage, &batch, terms(stage, values, line), span);
#define MAP_VECTOR                                                                                \
    Values values;                                                                                \
    SCANNED(ANNOUNCE_MAP) SCANNED(SCAN) LATE(LOAD) apply(&values, line); MAPPED(GIVE)

// Folding lanes costs more than a batch does, so along a line it is done once for several.
#define BATCH_LENGTH (BATCH * PER_VECTOR)
#define FOLDED_LENGTH (BATCH_LENGTH * (PER_VECTOR > 1 ? BATCH : 1))

// Bools are made by a masked load of a constant. While all are false, that never maps the page of
// the program's constants, and each load takes 130 ns. Reading this one does.
constant uchar a_constant = 1;

KERNEL reduce_serial(PARAMETERS, SCRATCH Launch launch) {
    (void)*(volatile constant uchar *)&a_constant;
    const index part = get_global_id(1), per_item = launch.tuning[0], streams = launch.tuning[1];
    const index first = SPLIT ? part * launch.part_length : 0;
    const index end = min(first + launch.part_length, launch.length);
    SCANNED(DECLARE_TURNED) MAPPED(DECLARE_TURNED) MAPPED(OPEN)

    index number = get_global_id(0) * per_item;
    for (index last = min(number + per_item, launch.walk.count); number < last; number++) {
        Place corner = locate(&launch.walk, 0, number);
        index columns = launch.columns - corner.at[POSITION];
        int vectors = STRIP == 1 ? 1 : min((columns + WIDTH - 1) / WIDTH, (index)STRIP);
        index last_rows = STRIP > 1 && columns > STRIP * WIDTH ? max(end - BATCH, first) : end;

        Line lines[STRIP];
        EACH_IN_STRIP(v) {
            Line line = FIRST_LINE(launch.constants);
            Place place = PLACE_IN_STRIP(v);
            Span span = SPAN_IN_STRIP(v);
            PER_LINE(LOAD_PER_LINE)
            SCANNED(TURN_IN)
            lines[v] = line;
        }
        EACH_STAGE(stage) {
            Running running[STRIP];
            EACH_IN_STRIP(v) running[v] = start_running(stage);
            if (!SPLIT || stage == launch.phase)
                for (index start = first; start < end; start += FOLDED_LENGTH)
                    EACH_IN_STRIP(v) {
                        Place place = PLACE_IN_STRIP(v);
                        Line line = lines[v];
                        Terms batches, batch;
                        CLEAR(stage, batches);
                        long from = start, to = min(start + FOLDED_LENGTH, end);
                        do {
                            long at = from, stop = min(from + BATCH_LENGTH, to);
                            CLEAR(stage, batch);
                            EACH_VECTOR(v, at, stop, SCAN_VECTOR)
                            EXTEND(stage, batches, batch);
                        } while (PER_VECTOR > 1 && (from += BATCH_LENGTH) < to);
                        add_totals(stage, &running[v], totals_of(stage, batches));
                    }
#if SPLIT
            global Totals *own_parts = scratch + (number * STAGES + stage) * launch.parts * STRIP;
            if (stage == launch.phase) {
                EACH_IN_STRIP(v) own_parts[part * STRIP + v] = running[v].totals;
                return;
            }
            for (index other = 0; other < launch.parts; other++)
                EACH_IN_STRIP(v) add_totals(stage, &running[v], own_parts[other * STRIP + v]);
#endif
            EACH_IN_STRIP(v) finish(stage, running[v].totals, &lines[v], launch.constants);
        }

        if (first == 0)
            EACH_IN_STRIP(v) {
                Line line = lines[v];
                Place place = PLACE_IN_STRIP(v);
                Span span = SPAN_IN_STRIP(v);
                SUMMARIES(GIVE_SUMMARY)
            }
#if MAPS && STRIP == 1
        Line line = lines[0];
        Place place = corner;
        long at = first;
        EACH_VECTOR(0, at, end, MAP_VECTOR)
        MAPPED(TURN_OUT)
#elif MAPS
        for (long at = first; at < end; at++)
            EACH_IN_STRIP(v) {
                Line line = lines[v];
                Place place = PLACE_IN_STRIP(v);
                WITH_SPAN(SPAN_IN_STRIP(v), MAP_VECTOR)
            }
#endif
    }
    MAPPED(CLOSE)
}
