// Reduce, then map, on a GPU, and in the same pass sum across the lines.
//
// A team of work-items takes a run of lines, one after the other, and keeps each in registers. A
// work-item has the same places in every line, so their sums stay in its registers too. Each team
// writes them as one row of a SUMMED output, for a later launch to add up.
//   TEAM   work-items that share a line
//   BATCH  vectors of a line that each holds
// Lines are whole vectors, side by side. tuning[0] is the length of a run.

#define EACH_VECTOR(u) UNROLL for (int u = 0; u < BATCH; u++)
#define GAP (TEAM * WIDTH)
#define IS_INSIDE(u) (first + u * GAP < launch.length)

// Past the line's end, vectors read the last one again: in a branch, unpacking would wait for each.
#define ELEMENT(k, name, dtype, access)                                                           \
    (FIRST(name) + (place.at[k] + first) + (WIDTH == 1 ? u * GAP : min(u * GAP, last - first)))
#define DECLARE_HELD(k, name, dtype, access) RAW(dtype) name##_held[BATCH];
#define FETCH(k, name, dtype, access)                                                             \
    name##_held[u] = WIDTH > 1 || IS_INSIDE(u) ? FETCH_ELEMENT(k, name, dtype, access)            \
                                               : (RAW(dtype))0;
#define DECODE(k, name, dtype, access) values.name = decode_##dtype(name##_held[u]);

// The next line comes into the cache while this one is at its barriers, a sector at a time. An
// operand that is the same for all lines stays at place 0, and is there already.
#define PREFETCH(k, name, dtype, access)                                                          \
    if (place.at[k] && u * sizeof(RAW(dtype)) % 32 == 0)                                          \
        prefetch_sector(FIRST(name) + (place.at[k] + min((member * BATCH + u) * WIDTH, last)));

#define DECLARE_SUMS(k, name, dtype, access) real name##_sums[BATCH] = {0};
#define ADD_TO_SUMS(k, name, dtype, access) name##_sums[u] += values.name;
#define STORE_SUMS(k, name, dtype, access)                                                        \
    store_##dtype(FIRST(name) + (own_team * launch.length + first + u * GAP), access, 1, span,    \
                  name##_sums[u]);

KERNEL reduce_runs(PARAMETERS, Launch launch) {
    // With one for each of two stages or more, a stage's barriers also guard the others' totals.
    local Totals shared[STAGES][GROUP / WARP];
    const Span span = WHOLE;
    int member = get_local_id(0) % TEAM, first = member * WIDTH, last = launch.length - WIDTH;
    index own_team = get_global_id(0) / TEAM, teams = get_global_size(0) / TEAM;
    index lines = launch.walk.count;
    SUMMED(DECLARE_SUMS)

    for (index turn = 0; turn < launch.tuning[0]; turn++) {
        index number = own_team + turn * teams;
        Place place = locate(&launch.walk, 0, min(number, lines - 1));
        SCANNED(DECLARE_HELD)
        EACH_VECTOR(u) { SCANNED(FETCH) }
        if (number + teams < lines) {
            Place place = locate(&launch.walk, 0, number + teams);
            EACH_VECTOR(u) { SCANNED(PREFETCH) }
        }
        Line line = FIRST_LINE(launch.constants);
        EACH_STAGE(stage) {
            Totals batch;
            CLEAR(stage, batch);
            EACH_VECTOR(u) {
                Values values = values_at(first + u * GAP);
                SCANNED(DECODE)
                Totals more = totals_of(stage, terms(stage, values, line));
                if (IS_INSIDE(u)) EXTEND(stage, batch, more);
            }
            if (STAGES == 1) barrier(CLK_LOCAL_MEM_FENCE);
            finish(stage, team_totals(stage, batch, shared[stage], member, TEAM, 1), &line,
                   launch.constants);
        }
        EACH_VECTOR(u) if (number < lines && IS_INSIDE(u)) {
            Values values;
            SCANNED(DECODE)
            apply(&values, line);
            MAPPED(STORE)
            SUMMED(ADD_TO_SUMS)
        }
    }
    EACH_VECTOR(u) if (IS_INSIDE(u)) { SUMMED(STORE_SUMS) }
}
