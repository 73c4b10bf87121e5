// What the three reduce-then-map schedules share. It follows the op's own file: see lines.cl.

#define POSITION (TRACKS - 1)
#define PER_VECTOR (ALONG ? WIDTH : 1)
#define EACH_STAGE(stage) UNROLL for (int stage = 0; stage < STAGES; stage++)

// A line that is split into parts takes a launch for each stage, and one more. Launch `phase` reads
// the parts' totals of earlier stages, and writes those of its own.
#define WHOLE_LINES -1

typedef struct __attribute__((aligned(8))) {
    REAL constants[CONSTANTS];
    Walk walk;                 // over lines, or over vectors of lines
    index length, columns;     // of the reduced axis, and of the axis that POSITION follows
    index phase, parts, part_length;
    index tuning[2];           // the schedule's own
    index along[TRACKS];       // the step from one element of a line to the next
    index step[TRACKS];        // the step from one lane to the next
} Launch;

#ifdef COMBINE
#define IS_SUM(stage) (stage > 0)
#else
#define IS_SUM(stage) true
#define COMBINE(a, b)
#define NOTHING(slot) 0
#endif
#ifndef FIRST_LINE
#define FIRST_LINE(constants) {0}
#endif
#ifndef APPEND
#define APPEND COMBINE
#endif
#define JOIN_BY(HOW, stage, a, b)                                                                 \
    do {                                                                                          \
        if (IS_SUM(stage)) { EACH_SLOT(s) (a).slot[s] += (b).slot[s]; } else { HOW(a, b); }       \
    } while (0)
// MERGE is for Totals, in any order. EXTEND is for Terms, of which b's come later in the line.
#define MERGE(stage, a, b) JOIN_BY(COMBINE, stage, a, b)
#define EXTEND(stage, a, b) JOIN_BY(APPEND, stage, a, b)
#define CLEAR(stage, a) EACH_SLOT(s) (a).slot[s] = IS_SUM(stage) ? (REAL)0 : (REAL)(NOTHING(s))

INLINE Totals totals_of(int stage, Terms terms) {
    Totals folded[PER_VECTOR];
#if ALONG
    EACH_SLOT(s) {
        LANES(REAL) slot = {terms.slot[s]};
        EACH_LANE(j) folded[j].slot[s] = slot.lane[j];
    }
#if SERIAL
    UNROLL for (int kept = WIDTH / 2; kept; kept /= 2)
        UNROLL for (int j = 0; j < WIDTH / 2; j++)
            if (j < kept) MERGE(stage, folded[j], folded[j + kept]);
#else
    // In a chain, each sum fuses with its term's product.
    EACH_LANE(j) if (j) EXTEND(stage, folded[0], folded[j]);
#endif
#else
    EACH_SLOT(s) folded[0].slot[s] = terms.slot[s];
#endif
    return folded[0];
}

// Sums of floats are Kahan's, whose error does not grow with the number of steps.
typedef struct { Totals totals, excess; } Running;

INLINE Running start_running(int stage) {
    Running running;
    CLEAR(stage, running.totals);
    CLEAR(stage, running.excess);
    return running;
}

INLINE void add_totals(int stage, Running *running, Totals more) {
#ifdef REAL_IS_FLOATING
    if (IS_SUM(stage)) {
        EACH_SLOT(s) {
            stat before = running->totals.slot[s], step = more.slot[s] - running->excess.slot[s];
            stat after = before + step, excess = (after - before) - step;
            running->excess.slot[s] = fabs(excess) < (REAL)INFINITY ? excess : (stat)0;
            running->totals.slot[s] = after;
        }
        return;
    }
#endif
    MERGE(stage, running->totals, more);
}

INLINE Values values_at(index at) {
    LANES(INDEX) places;
    EACH_LANE(j) places.lane[j] = at + (ALONG ? j : 0);
    Values values;
    values.at = places.all;
    return values;
}

INLINE stat first_lanes(real value) {
    union { real all; stat first; } lanes = {value};
    return lanes.first;
}

#ifndef ENCODE_SUMMARY
#define ENCODE_SUMMARY(dtype, value) encode_##dtype((real)(value))
#endif

// These need `launch`, `place` and `span` in scope, and ELEMENT, an element's address.
#define FETCH_ELEMENT(k, name, dtype, access)                                                     \
    fetch_##dtype(ELEMENT(k, name, dtype, access), access, launch.step[k], span)
#define LOAD(k, name, dtype, access)                                                              \
    values.name = decode_##dtype(FETCH_ELEMENT(k, name, dtype, access));
#define STORE(k, name, dtype, access)                                                             \
    store_##dtype(ELEMENT(k, name, dtype, access), access, launch.step[k], span, values.name);
#define LINE_SPAN (ALONG ? (Span){1, 1} : span)
#define LOAD_PER_LINE(k, name, dtype, access)                                                     \
    line.name = first_lanes(decode_##dtype(                                                       \
        fetch_##dtype(FIRST(name) + place.at[k], STRIDED, launch.step[k], LINE_SPAN)));
#define STORE_SUMMARY(k, name, dtype, access)                                                     \
    put_##dtype(FIRST(name) + place.at[k], STRIDED, launch.step[k], LINE_SPAN,                    \
                ENCODE_SUMMARY(dtype, line.name));

// SPLIT is 1 if lines are split into parts, whose totals pass through scratch memory.
#if SPLIT
#define SCRATCH global Totals *scratch,
#else
#define SCRATCH
#endif
