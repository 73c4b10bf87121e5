// A work-group computes a tile of a product of 16-bit floats on NVIDIA's tensor cores.
//   ROWS, COLUMNS     the tile, which the warps share in BLOCKS rows
//   DEPTH             the places of the inner axis in a slab
//   STAGES            how many slabs of each operand local memory holds, at least 2
//   A_ALONG, B_ALONG  whether an operand's lines, along which it is read, follow the inner axis
//   A_DENSE, B_DENSE  whether they consist of chunks. Otherwise it passes through registers
//
// Slabs are copied as they lie, and load_matrices turns them if need be. A warp multiplies squares
// of 16 x 16 in registers while it loads the next ones, and later slabs are on their way.

#define ACROSS (GROUP / WARP / BLOCKS)
// The squares in a warp's share of the tile.
#define HIGH (ROWS / BLOCKS / 16)
#define WIDE (COLUMNS / ACROSS / 16)
#define STAGE ((ROWS + COLUMNS) * DEPTH / CHUNK)
#define A_SLAB(stage) (slabs + (stage) * STAGE)
#define B_SLAB(stage) (A_SLAB(stage) + ROWS * DEPTH / CHUNK)

// Work-items move UNIT elements each, and together cover LINES whole lines at each turn. If
// `checked`, the slab may reach outside the operand, and is zero there.
#define TURNS(side, dense) (side * DEPTH / (dense ? CHUNK : WIDTH) / GROUP)
#define ENTER_SLAB(side, along, dense)                                                            \
    enum { UNIT = dense ? CHUNK : WIDTH, LINE = along ? DEPTH : side };                           \
    enum { LINES = GROUP * UNIT / LINE };                                                         \
    uint first = (uint)get_local_id(0) * UNIT;                                                    \
    int line = first / LINE, place = first % LINE;
#define CHUNK_AT(slab, t)                                                                         \
    (slab + t * LINES / 8 * LINE + swizzled(line + t * LINES % 8, place / CHUNK, LINE / CHUNK))

// Loads into registers are in no branch of their own, where each would wait for the one before.
#define FETCH_SLAB(x, slab, side, along, dense, outer_left, start, checked)                       \
    {                                                                                             \
        ENTER_SLAB(side, along, dense)                                                            \
        Factor f = launch.x;                                                                      \
        index pitch = along ? f.outer : f.inner, step = dense ? 1 : along ? f.inner : f.outer;    \
        global const ushort *from = x + (line * pitch + place * step) + (start) * f.inner;        \
        index lines = (checked) ? (along ? outer_left : length - (start)) - line                  \
                                : TURNS(side, dense) * LINES;                                     \
        index left = (checked) ? (along ? length - (start) : outer_left) - place : UNIT;          \
        int count = clamp(left, (index)0, (index)UNIT);                                           \
        EACH(t, TURNS(side, dense))                                                               \
            if (dense) copy_async(&cores, CHUNK_AT(slab, t), STEPPED(A, from, pitch, t * LINES),  \
                                  t * LINES < lines ? count : 0);                                 \
            else x##_held[t] = 0;                                                                 \
        if (!dense && lines > 0 && count == UNIT && step == 1)                                    \
            HOLD(x, side, ADJACENT, WHOLE)                                                        \
        else if (!dense && lines > 0 && count)                                                    \
            HOLD(x, side, STRIDED, ((Span){count, 1}))                                            \
    }
#define HOLD(x, side, access, span)                                                               \
    {                                                                                             \
        EACH(t, TURNS(side, 0)) {                                                                 \
            bool exists = t * LINES < lines;                                                      \
            global const ushort *own = STEPPED(A, from, pitch, exists ? t * LINES : 0);           \
            uint2 words = JOIN(pack_, A)(JOIN(fetch_, A)(own, access, step, span)).words;         \
            x##_held[t] = exists ? words : (uint2)0;                                              \
        }                                                                                         \
    }
#define KEEP_SLAB(x, slab, side, along, dense)                                                    \
    if (!dense) {                                                                                 \
        ENTER_SLAB(side, along, dense)                                                            \
        EACH(t, TURNS(side, 0))                                                                   \
            ((local uint2 *)CHUNK_AT(slab, t))[place % CHUNK / WIDTH] = x##_held[t];              \
    }

// Checks slow a factor that passes through registers, so it is spared those that the other needs.
#define A_CHECKED (A_DENSE && !B_DENSE)
#define B_CHECKED (B_DENSE && !A_DENSE)
#define FETCH_STAGE(stage, start, checked)                                                        \
    uint2 a_held[TURNS(ROWS, 0)], b_held[TURNS(COLUMNS, 0)];                                      \
    FETCH_SLAB(a, A_SLAB(stage), ROWS, A_ALONG, A_DENSE, rows, start, checked || A_CHECKED)       \
    FETCH_SLAB(b, B_SLAB(stage), COLUMNS, B_ALONG, B_DENSE, columns, start, checked || B_CHECKED) \
    commit_copies(&cores);
#define KEEP_STAGE(stage)                                                                         \
    KEEP_SLAB(a, A_SLAB(stage), ROWS, A_ALONG, A_DENSE)                                           \
    KEEP_SLAB(b, B_SLAB(stage), COLUMNS, B_ALONG, B_DENSE)

#define LOAD_SQUARE(slab, side, along, is_b, outer, inner)                                        \
    load_square(&cores, slab, along ? DEPTH : side, along, is_b, outer, inner)

typedef struct { uint4 a[HIGH], b[WIDE]; } Squares;

#define MULTIPLY(squares)                                                                         \
    EACH(r, HIGH) EACH(c, WIDE)                                                                   \
        sums[r][c] = multiply_squares(&cores, squares.a[r], squares.b[c], sums[r][c]);

// A warp's sums leave through local memory, 16 rows at a time, so that stores are whole vectors.
// The padding spreads those rows over the banks.
#define SPAN (16 * WIDE)
#define PITCH (SPAN + 8)

KERNEL matmul_mma(PRODUCT_PARAMETERS) {
    local uint4 slabs[STAGES * STAGE] __attribute__((aligned(128)));
    OPEN_CORES(cores);
    Place corner = locate(&launch.walk, 0, get_group_id(0));
    index rows = launch.rows - corner.at[AT_ROW], columns = launch.columns - corner.at[AT_COLUMN];
    if (rows <= 0 || columns <= 0) return;  // the last band of tiles may reach past the result
    index length = min(launch.part, launch.inner - corner.at[AT_INNER]);
    global const ushort *a = FIRST(a) + corner.at[AT_A], *b = FIRST(b) + corner.at[AT_B];
    uint top = OWN_WARP / ACROSS * 16 * HIGH, edge = OWN_WARP % ACROSS * SPAN;
    uint stage = 0, freed = STAGES - 1;

    float8 sums[HIGH][WIDE];
    EACH(r, HIGH) EACH(c, WIDE) sums[r][c] = 0;
    Squares now, next;
    EACH(r, HIGH) now.a[r] = 0;
    EACH(c, WIDE) now.b[c] = 0;
    EACH(s, STAGES - 1) { FETCH_STAGE(s, s * DEPTH, true) KEEP_STAGE(s) }
    // The loop is there twice: without checks while it fetches whole slabs, and then with them.
    bool is_inside = (A_CHECKED || rows >= ROWS) && (B_CHECKED || columns >= COLUMNS);
    index start = 0, unchecked = is_inside ? length - STAGES * DEPTH : 0;
    // Products lag a step behind loads, so that the cores have work right after the barrier. The
    // wait leads the loop and the copies precede the loads, or ptxas moves the two close together.
    EACH(checked, 2) ROLLED for (; start < (checked ? length : unchecked); start += DEPTH) {
        AWAIT_COPIES(&cores, STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        FETCH_STAGE(freed, start + (STAGES - 1) * DEPTH, checked)
        EACH(k, DEPTH / 16) {
            EACH(r, HIGH) next.a[r] =
                LOAD_SQUARE(A_SLAB(stage), ROWS, A_ALONG, false, top + 16 * r, 16 * k);
            EACH(c, WIDE) next.b[c] =
                LOAD_SQUARE(B_SLAB(stage), COLUMNS, B_ALONG, true, edge + 16 * c, 16 * k);
            MULTIPLY(now)
            EACH(r, HIGH) now.a[r] = next.a[r];
            EACH(c, WIDE) now.b[c] = next.b[c];
        }
        KEEP_STAGE(freed)
        freed = stage;
        stage = stage + 1 == STAGES ? 0 : stage + 1;
    }
    MULTIPLY(now)
    AWAIT_COPIES(&cores, 0);

    local float *strip = (local float *)slabs + OWN_WARP * 16 * PITCH;
    EACH(r, HIGH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(c, 2 * WIDE) {
            float4 own = c % 2 ? sums[r][c / 2].hi : sums[r][c / 2].lo;
            *(local float2 *)(strip + sum_row(0) * PITCH + 8 * c + sum_column(0)) = own.lo;
            *(local float2 *)(strip + sum_row(2) * PITCH + 8 * c + sum_column(2)) = own.hi;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        ROLLED for (uint turn = 0; turn < 16 * SPAN / WIDTH / WARP; turn++) {
            uint first = (turn * WARP + LANE) * WIDTH, row = first / SPAN, column = first % SPAN;
            store_run(TARGET, &launch, corner, top + 16 * r + row, edge + column,
                      *(local real *)(strip + row * PITCH + column));
        }
    }
}
