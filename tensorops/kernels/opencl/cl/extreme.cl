// The greatest or least of a line's terms, or NaN if there is one.
//   TERM(x)  what an element stands for
//   BEATS    > or <
//   WORST    a value that beats none
//   STAGES   2 for the norm of any order p: extreme * sum((term / extreme) ^ p) ^ (1 / p), in which
//            no power overflows. The constants are then p and 1 / 2p. A chain of reductions hands
//            on the extreme as `out`, and the sum as `small_out`, which is the next one's `small`.

#define NOTHING(slot) WORST
#define COMBINE(a, b)                                                                             \
    (a).slot[0] = ((b).slot[0] BEATS (a).slot[0]) | ((b).slot[0] != (b).slot[0]) ? (b).slot[0]    \
                                                                                 : (a).slot[0]

typedef struct { stat out, small_out; REAL order; } Line;

INLINE Terms terms(int stage, Values values, Line line) {
    Terms terms;
    terms.slot[0] = TERM(values.x);
#if STAGES > 1
    if (stage) terms.slot[0] = pow(terms.slot[0] / line.out, (real)line.order);
#endif
#ifdef HAS_small
    if (stage) terms.slot[0] *= values.small;
#endif
    return terms;
}

INLINE void finish(int stage, Totals totals, Line *line, const REAL *constants) {
    if (stage == 0) line->out = totals.slot[0], line->order = constants[0];
#if defined(HAS_small_out)
    // Where the extreme decides the norm, the sum may be NaN.
    if (stage) line->small_out = totals.slot[0] == totals.slot[0] ? totals.slot[0] : (stat)1;
#elif STAGES > 1
    if (stage) {
        stat extreme = line->out, root = pow(totals.slot[0], (stat)constants[1]);
        // In one step if that fits, since a subnormal extreme * root would lose digits.
        stat whole = root * root;
        stat norm = (root > 1) & (whole < (REAL)INFINITY) ? extreme * whole : extreme * root * root;
        line->out = (extreme > 0) & (extreme < (REAL)INFINITY) ? norm : extreme;
    }
#endif
}
