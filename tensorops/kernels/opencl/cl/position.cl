// argmax and argmin: the first place of the best value, or of the first NaN. Slot 0 is the value,
// and slot 1 holds the bits of its place.
//   LOSES  <= for argmax, >= for argmin
//   WORST  a value that beats none. Where all are that, the place of nothing, 0, is the answer.
//   PLACE  the integer type of REAL's size
//
// A chain of reductions hands on the value as `out`, and the place as `small_out`, which is the
// next one's `small`. The constants are the halves of the places that a step along the line counts.

#define NOTHING(slot) (slot ? 0 : WORST)
#define BEATS(b, a) (!((b).slot[0] LOSES (a).slot[0]) & ((a).slot[0] == (a).slot[0]))
#define PLACE_OF(totals) JOIN(as_, STAT(PLACE))((totals).slot[1])
#define TAKE_BETTER(a, b) (a).slot[0] = BEATS(b, a) ? (b).slot[0] : (a).slot[0]
#ifndef HAS_small
#define APPEND(a, b) (a).slot[1] = BEATS(b, a) ? (b).slot[1] : (a).slot[1], TAKE_BETTER(a, b)
#endif
#define COMBINE(a, b)                                                                             \
    (a).slot[1] = BEATS(b, a) | (!BEATS(a, b) & (PLACE_OF(b) < PLACE_OF(a))) ? (b).slot[1]        \
                                                                             : (a).slot[1],       \
    TAKE_BETTER(a, b)
#ifndef HAS_small_out
#define ENCODE_SUMMARY(dtype, value) CONVERT(STORED(dtype), AS(PLACE, (real)(value)))
#endif

typedef struct { PLACE weight; stat out, small_out; } Line;
#define FIRST_LINE(constants) {(PLACE)constants[0] << 16 | (PLACE)constants[1]}

INLINE Terms terms(int stage, Values values, Line line) {
    VECTOR(PLACE) place = CONVERT(PLACE, values.at);
#if defined(HAS_small)
    place = place * line.weight + AS(PLACE, values.small);
#elif defined(HAS_small_out)
    place *= line.weight;
#endif
    Terms terms = {{values.x, AS(REAL, place)}};
    return terms;
}

INLINE void finish(int stage, Totals totals, Line *line, const REAL *constants) {
    line->out = line->small_out = totals.slot[1];
#ifdef HAS_small_out
    line->out = totals.slot[0];
#endif
}
