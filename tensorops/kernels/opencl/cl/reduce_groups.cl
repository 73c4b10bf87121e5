// Reduce, then map, on a GPU: a team of work-items shares a line, and keeps it in registers.
//
// A work-group is `columns` neighbouring lines (fastest) x `team` work-items a line x more lines.
//   BATCH     vectors that a work-item holds at once
//   LONG      1 if a line takes several batches. The map then starts with the batch that is still
//             held and goes backwards, to find as much as it can in the cache.
//   TOGETHER  1 if the parts of a line are one batch each, of work-groups that wait for each other
//   PEELED    1 if lines start or end between aligned vectors. ANCHOR(X) names the operand whose
//             alignment counts. The loose elements at both ends go to the team's first members.
//   RAGGED    1 if the columns don't fill their last vector, which then overlaps the one before it
//   GATHERED  how many parts' totals a work-item has in flight
//   AHEAD     if not 0, a work-group prefetches the batch of one that is about this many later.
//             That keeps the memory busy while work-groups compute, and wait at their barriers.

#define RAW_FIELD(k, name, dtype, access) Packed_##dtype name;
typedef struct { SCANNED(RAW_FIELD) } Held;
typedef struct { LATE(RAW_FIELD) char unused; } Late;
#define LATE_BATCH (WIDTH == 1 ? min(BATCH, 8) : 2)

#define EXISTS(number, place)                                                                     \
    (number < launch.walk.count && (ALONG || place.at[POSITION] < launch.columns))

// This work-item's vectors in the batch at `start`: where the first is, and how many exist.
#define ENTER_BATCH                                                                               \
    index at = start + member * PER_VECTOR;                                                       \
    int count = min((end - at + gap - 1) >> gap_bits, (index)BATCH);                              \
    if (WIDTH > 1 && count <= 0) at = start;

// Each operand has a cursor at the batch's first vector. Single elements move it on, which costs
// least. Vectors index from it, and past the end read the last again: in a branch, unpacking would
// wait for each load.
#define ALONG_STEP(k, access) (ALONG && access <= ADJACENT ? 1 : launch.along[k])
#define CURSOR(k, name, dtype, access)                                                            \
    global STORED(dtype) *name##_cursor = FIRST(name) + (place.at[k] + at * ALONG_STEP(k, access));
#define MOVE_ON(k, name, dtype, access)                                                           \
    if (WIDTH == 1) name##_cursor += (long)gap * ALONG_STEP(k, access);
#define ELEMENT(k, name, dtype, access)                                                           \
    (name##_cursor + (WIDTH == 1 ? 0 : u * gap * ALONG_STEP(k, access)))
#define FETCH(k, name, dtype, access)                                                             \
    fetched->name = pack_##dtype(FETCH_ELEMENT(k, name, dtype, access));
#define FETCH_NEXT(LIST, Type, target, number)                                                    \
    {                                                                                             \
        Type *fetched = &target;                                                                  \
        int u = min(number, max(count - 1, 0));                                                   \
        target = (Type){0};                                                                       \
        if (WIDTH > 1 || number < count) { LIST(FETCH) }                                          \
        LIST(MOVE_ON)                                                                             \
    }
#define FETCH_BATCH                                                                               \
    { SCANNED(CURSOR) UNROLL for (int v = 0; v < BATCH; v++) FETCH_NEXT(SCANNED, Held, held[v], v) }

// Neighbouring work-items read the same sectors, so they take turns to ask for them.
#define SHARERS (WIDTH == 1 ? 8 : 2)
#define PREFETCH(k, name, dtype, access)                                                          \
    prefetch_sector(FIRST(name) + (later.at[k] + (at + u * gap) * ALONG_STEP(k, access)));
#define PREFETCH_BATCH                                                                            \
    {                                                                                             \
        index ahead = number + (AHEAD / (uint)parts + 1) * (GROUP >> team_bits);                  \
        Place later = locate(&launch.walk, 0, ahead);                                             \
        if (EXISTS(ahead, later)) EACH(turn, (BATCH + SHARERS - 1) / SHARERS) {                   \
            int u = turn * SHARERS + get_local_id(0) % SHARERS;                                   \
            if (u < count) { SCANNED(PREFETCH) }                                                  \
        }                                                                                         \
    }

// The last vectors are often absent for a whole warp. A branch round the others would keep their
// steps from overlapping.
#define MAY_EXIST(u) (WIDTH == 1 || TOGETHER || u < BATCH - 2 || u < count)

#define HEAD(k, name, dtype, access) (-(name##_offset + place.at[k]) & (WIDTH - 1))
// Runs the next statement on each loose element that this work-item has, with `at` set. Its span of
// one lane is a constant, so that the compiler drops the work of the other lanes.
#define EACH_LOOSE_ELEMENT                                                                        \
    for (index loose = member, at, u = 0;                                                         \
         PEELED && exists && part == 0 && (at = loose < head ? loose : body_end + loose - head) < \
                                              launch.length;                                      \
         loose += team)
#define DECODE(name, dtype, from) values.name = decode_##dtype(unpack_##dtype(from.name));
#define DECODE_HELD(k, name, dtype, access) DECODE(name, dtype, held[u])
#define DECODE_LATE(k, name, dtype, access) DECODE(name, dtype, late[u - base])

KERNEL reduce_groups(PARAMETERS, SCRATCH Launch launch) {
    local Totals shared[GROUP / WARP];
    int columns = ALONG ? 1 : max((int)launch.tuning[0], 1);
    int team_bits = launch.tuning[1], team = 1 << team_bits;
    int row = (uint)get_local_id(0) / columns, column = get_local_id(0) - row * columns;
    int member = row & (team - 1);
    int phase = LONG && SPLIT ? launch.phase : WHOLE_LINES;
    index parts = SPLIT ? launch.parts : 1, group = get_group_id(0), part = get_group_id(1);
    if (TOGETHER && parts) part = (uint)group % (uint)parts, group = (uint)group / (uint)parts;
    // The last launch starts where the one before it ended, which is still in the cache.
    if (phase == STAGES) part = get_num_groups(1) - 1 - part;
    index number = group * (GROUP >> team_bits) + (row >> team_bits) * columns + column;
    Place place = locate(&launch.walk, 0, number);
    bool exists = EXISTS(number, place);
    const Span span = WHOLE;
    index overhang = max(place.at[POSITION] + WIDTH - launch.columns, (index)0);
    if (RAGGED) place = advance(place, launch.step, -overhang);

    index head = PEELED ? ANCHOR(HEAD) : 0;
    index body_end = launch.length - (PEELED ? (launch.length - head) % WIDTH : 0);
    index first = head + (SPLIT ? part * launch.part_length : 0), start = first;
    index end = exists ? min(first + launch.part_length, body_end) : first;
    int gap_bits = team_bits + (31 - clz(PER_VECTOR));
    index gap = (index)1 << gap_bits, batch_length = BATCH * gap;

    Held held[BATCH];
    Line line = FIRST_LINE(launch.constants);
    if (exists) { PER_LINE(LOAD_PER_LINE) }
    EACH_STAGE(stage) {
        Running running = start_running(stage);
        bool scans = phase == WHOLE_LINES || phase == stage;
        if (scans && first < end)
            for (start = first;; start += batch_length) {
                ENTER_BATCH
                if (LONG || stage == 0) FETCH_BATCH
                if (AHEAD && stage == 0) PREFETCH_BATCH
                Totals batch;
                CLEAR(stage, batch);
                EACH(u, BATCH) if (MAY_EXIST(u)) {
                    Values values = values_at(at + u * gap);
                    SCANNED(DECODE_HELD)
                    Totals more = totals_of(stage, terms(stage, values, line));
                    if (u < count) EXTEND(stage, batch, more);
                }
                if (LONG) add_totals(stage, &running, batch);
                else running.totals = batch;
                if (!LONG || start + batch_length >= end) break;
            }
        if (scans) EACH_LOOSE_ELEMENT {
            const Span span = {1, 1};
            Values values = values_at(at);
            SCANNED(CURSOR)
            SCANNED(LOAD)
            Terms all = terms(stage, values, line);
            Totals more;
            EACH_SLOT(s) more.slot[s] = first_lanes(all.slot[s]);
            MERGE(stage, running.totals, more);
        }
#if SPLIT
        // The parts of neighbouring columns lie side by side.
        global Totals *own_parts =
            scratch + ((number - column) * STAGES + stage * columns) * parts + column;
#if TOGETHER
        if (stage) barrier(CLK_LOCAL_MEM_FENCE);
        Totals own = team_totals(stage, running.totals, shared, member, team, columns);
        if (exists && member == 0) write_part(own_parts + part * columns, own);
        barrier(CLK_LOCAL_MEM_FENCE);  // none may wait for a total that is yet to be written
        running = start_running(stage);
#endif
        if (exists && (TOGETHER || stage < phase))
            for (index other = member; other < parts; other += GATHERED * team) {
                Totals read[GATHERED];
                EACH(u, GATHERED)
                    read[u] = read_part(own_parts + min(other + u * team, parts - 1) * columns);
                EACH(u, GATHERED)
                    if (u && other + u * team < parts) MERGE(stage, read[0], read[u]);
                add_totals(stage, &running, read[0]);
            }
#endif
        if (stage && !TOGETHER) barrier(CLK_LOCAL_MEM_FENCE);
        Totals totals = team_totals(stage, running.totals, shared, member, team, columns);
#if SPLIT
        if (phase == stage && exists && member == 0) own_parts[part * columns] = totals;
#endif
        finish(stage, totals, &line, launch.constants);
    }
    if (!exists || (phase != WHOLE_LINES && phase != STAGES)) return;

    if (member == 0 && part == 0) { SUMMARIES(STORE_SUMMARY) }
#if MAPS
    if (phase == STAGES && first < end) start += (end - 1 - first) / batch_length * batch_length;
    for (bool is_held = phase == WHOLE_LINES; first < end; start -= batch_length, is_held = false) {
        ENTER_BATCH
        if (!is_held) FETCH_BATCH
        LATE(CURSOR)
        MAPPED(CURSOR)
        UNROLL for (int base = 0; base < BATCH; base += LATE_BATCH) {
            Late late[8];
            UNROLL for (int v = 0; v < LATE_BATCH; v++) FETCH_NEXT(LATE, Late, late[v], base + v)
            UNROLL for (int u = base; u < min(base + LATE_BATCH, BATCH); u++) if (MAY_EXIST(u)) {
                Values values;
                SCANNED(DECODE_HELD)
                LATE(DECODE_LATE)
                apply(&values, line);
                if (u < count) { MAPPED(STORE) }
                MAPPED(MOVE_ON)
            }
        }
        if (!LONG || start == first) break;
    }
    EACH_LOOSE_ELEMENT {
        const Span span = {1, 1};
        Values values;
        SCANNED(CURSOR) LATE(CURSOR) MAPPED(CURSOR)
        SCANNED(LOAD) LATE(LOAD)
        apply(&values, line);
        MAPPED(STORE)
    }
#endif
}
