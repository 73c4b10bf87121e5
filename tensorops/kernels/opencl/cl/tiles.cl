// Elementwise where some inputs are transposed and vectors would not be aligned: a work-group turns
// a tile in local memory.
//
// Neighbouring work-items run along B to read the inputs that cross, then along A for all else.
// Each has WIDTH lanes spread over the other side.
//   PACKS  1 if a side has a short axis packed below its own. Its places then count both.

#define POSITION_A (TRACKS - 2)
#define POSITION_B (TRACKS - 1)

// The work-group covers `lines` runs of `tile` places at once. They are `leap` whole steps of the
// other side, so that a work-item's lanes are evenly spaced in memory.
typedef struct {
    index length, tile, magic, shift, lines, leap, step[TRACKS];
#if PACKS
    Axis packed;
#endif
} Side;
typedef struct { Walk walk; Side a, b; } Launch;

INLINE Place along_side(Place place, const Side *side, index number) {
#if PACKS
    number = take_axis(&place, &side->packed, number);
#endif
    return advance(place, side->step, number);
}

// A work-item's part of the tile, when neighbours run along `fast` and lanes along `slow`.
typedef struct { index along, line, step[TRACKS]; Place place; Span span; } Share;

INLINE Share share_of(Place corner, const Side *fast, index fast_at, const Side *slow,
                      index slow_at) {
    Share share;
    share.line = quotient(get_local_id(0), fast->magic, fast->shift);
    share.along = get_local_id(0) - share.line * fast->tile;
    share.place = along_side(along_side(corner, fast, share.along), slow, share.line);
    EACH_TRACK(k) share.step[k] = slow->step[k] * fast->leap;
    bool inside = share.line < fast->lines && fast_at + share.along < fast->length;
    share.span.left = inside ? min(slow->tile, slow->length - slow_at) - share.line : 0;
    share.span.spacing = fast->lines;
    return share;
}

#define DECLARE_TILE(k, name, dtype, access, crosses)                                             \
    local STORED(dtype) name##_tile[crosses ? GROUP * (WIDTH + 1) : 1];

#define FILL_TILE(k, name, dtype, access, crosses)                                                \
    if (crosses) {                                                                                \
        LANES(STORED(dtype)) raw = {                                                              \
            fetch_##dtype(FIRST(name) + in.place.at[k], STRIDED, in.step[k], in.span)};           \
        EACH_LANE(j) if (has_lane(in.span, j))                                                    \
            name##_tile[in.along * pitch + in.line + j * in.span.spacing] = raw.lane[j];          \
    }

#define FETCH_STRAIGHT(k, name, dtype, access, crosses)                                           \
    if (!crosses) FETCH(k, name, dtype, access, crosses)

#define READ_TILE(k, name, dtype, access, crosses)                                                \
    if (crosses) {                                                                                \
        LANES(STORED(dtype)) raw;                                                                 \
        EACH_LANE(j) raw.lane[j] = has_lane(span, j)                                              \
            ? name##_tile[(own.line + j * span.spacing) * pitch + own.along] : 0;                 \
        fetched.name = raw.all;                                                                   \
    }

KERNEL tiles(PARAMETERS, Launch launch) {
    INPUTS(DECLARE_TILE)
    Place corner = locate(&launch.walk, 0, get_group_id(0));
    index a_at = corner.at[POSITION_A], b_at = corner.at[POSITION_B];
    index pitch = launch.a.tile | 1;  // odd, to spread a column over the banks

    Share in = share_of(corner, &launch.b, b_at, &launch.a, a_at);
    Share own = share_of(corner, &launch.a, a_at, &launch.b, b_at);
    Place place = own.place;
    Span span = own.span;
    const index *step = own.step;
    Fetched fetched;
    INPUTS(FETCH_STRAIGHT)
    INPUTS(FILL_TILE)
    barrier(CLK_LOCAL_MEM_FENCE);
    INPUTS(READ_TILE)
    COMPUTE_AND_STORE
}
