// Reduce, then map, on a GPU, for short lines in dense memory, such as rows of 3 or 17.
//
// A work-group copies a chunk of whole lines to local memory in wide accesses, gives each line to
// one work-item, and copies the results back the same way. WIDTH is 1.
//   CHUNK   the most elements that a work-group takes
//   LENGTH  the lines' length where loops over it would cost more than the maths, else 0

#define WORD_BYTES 16
#define BATCH 8
#define SUMMED_PLAINLY 16  // two levels of sums keep the error low

#define DECLARE_CHUNK(k, name, dtype, access)                                                     \
    local uint4 name##_words[CHUNK * sizeof(STORED(dtype)) / WORD_BYTES];                         \
    local STORED(dtype) *name##_chunk = (local STORED(dtype) *)name##_words;

// Moves the chunk by words where it is aligned, and by elements where it is not and at its end.
#define MOVE_CHUNK(name, dtype, access, ASSIGN)                                                   \
    {                                                                                             \
        const int per_word = WORD_BYTES / sizeof(STORED(dtype));                                  \
        global STORED(dtype) *outside = FIRST(name) + first;                                      \
        if (access == ALIGNED && size == CHUNK_IN_USE) {                                          \
            MOVE(uint4, CHUNK / per_word, size / per_word, name##_words,                          \
                 ((global uint4 *)outside), ASSIGN)                                               \
        } else {                                                                                  \
            MOVE(STORED(dtype), CHUNK, size, name##_chunk, outside, ASSIGN)                       \
        }                                                                                         \
    }
#define MOVE(type, most, count, inside, outside, ASSIGN)                                          \
    for (int base = 0; base < (count); base += BATCH * GROUP) {                                   \
        type moved[BATCH];                                                                        \
        UNROLL for (int u = 0; u < BATCH && u * GROUP < most; u++)                                \
            moved[u] = ASSIGN##_FROM(inside, outside)[min(base + item + u * GROUP, (count) - 1)]; \
        UNROLL for (int u = 0; u < BATCH && u * GROUP < most; u++)                                \
            if (base + item + u * GROUP < (count))                                                \
                ASSIGN##_TO(inside, outside)[base + item + u * GROUP] = moved[u];                 \
    }
#define IN_FROM(inside, outside) outside
#define IN_TO(inside, outside) inside
#define OUT_FROM(inside, outside) inside
#define OUT_TO(inside, outside) outside
#define COPY_IN(k, name, dtype, access) MOVE_CHUNK(name, dtype, access, IN)
#define COPY_OUT(k, name, dtype, access) MOVE_CHUNK(name, dtype, access, OUT)

#define READ(k, name, dtype, access) values.name = decode_##dtype(name##_chunk[start + at * along]);
#define WRITE(k, name, dtype, access)                                                             \
    name##_chunk[start + at * along] = encode_##dtype(values.name);
#define ELEMENT(k, name, dtype, access) (FIRST(name) + (place.at[k] + at * launch.along[k]))
#define CHUNK_IN_USE (lines * length)

KERNEL reduce_packed(PARAMETERS, Launch launch) {
    SCANNED(DECLARE_CHUNK)
    MAPPED(DECLARE_CHUNK)
    int item = get_local_id(0), lines = launch.tuning[0], length = LENGTH ? LENGTH : launch.length;
    int along = launch.along[0];
    index first_line = (index)get_group_id(0) * lines, first = first_line * length;
    int own_lines = min((index)lines, launch.walk.count - first_line), size = own_lines * length;
    const Span span = WHOLE;

    SCANNED(COPY_IN)
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int number = item; number < own_lines; number += GROUP) {
        Place place = locate(&launch.walk, 0, first_line + number);
        int start = place.at[0] - first;
        Line line = FIRST_LINE(launch.constants);
        PER_LINE(LOAD_PER_LINE)
        EACH_STAGE(stage) {
            Terms all, batch;
            CLEAR(stage, all);
            for (int base = 0; base < length; base += SUMMED_PLAINLY) {
                CLEAR(stage, batch);
                for (int at = base; at < min(base + SUMMED_PLAINLY, length); at++) {
                    Values values = values_at(at);
                    SCANNED(READ)
                    Terms more = terms(stage, values, line);
                    EXTEND(stage, batch, more);
                }
                EXTEND(stage, all, batch);
            }
            finish(stage, totals_of(stage, all), &line, launch.constants);
        }
        SUMMARIES(STORE_SUMMARY)
#if MAPS
        for (int at = 0; at < length; at++) {
            Values values;
            SCANNED(READ)
            LATE(LOAD)
            apply(&values, line);
            MAPPED(WRITE)
        }
#endif
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    MAPPED(COPY_OUT)
}
