// The types of the reduce-then-map family. An op's own file follows this one.
//
// A line is the elements along the reduced axis. In each of the op's stages, a schedule combines
// the line's terms into totals, from which the op updates its Line. With that it maps the elements.
//   ALONG          1 if a vector's lanes lie along one line, 0 if each lane is a line of its own
//   STAGES, SLOTS  how many stages there are, and how many totals a stage has
//   SCANNED(X)     X(track, name, dtype, access) for each input that the terms need
//   LATE(X)        the same for inputs that only the map needs
//   PER_LINE(X)    the same for inputs with a value for each line, which start as fields of Line
//   MAPPED(X)      the same for outputs with a value for each element
//   SUMMARIES(X)   the same for outputs with a value for each line, which end as fields of Line
//   SUMMED(X)      the same for mapped values that reduce_runs.cl, and no other, sums across lines
//   HAS_name       is defined for each operand that is present
//
// The op defines the type Line, and:
//   Terms terms(int stage, Values, Line)
//   void finish(int stage, Totals, Line *, const REAL *constants)
//   void apply(Values *, Line)      if it has mapped outputs, to set them
//   FIRST_LINE(constants)           optional: the Line before the first stage, if not zeros
// Totals are sums, unless it also defines, for its first stage:
//   COMBINE(a, b)                   which updates a from b, both Terms or both Totals
//   APPEND(a, b)                    optional: a cheaper one for Terms, where b's come after a's
//   NOTHING(slot)                   the total of no terms

// One value for each line that a vector touches.
#if ALONG
#define STAT(type) type
#else
#define STAT(type) VECTOR(type)
#endif
typedef STAT(REAL) stat;

#define VALUE_FIELD(k, name, dtype, access) real name;
typedef struct {
    VECTOR(INDEX) at;  // each lane's place in its line
    SCANNED(VALUE_FIELD) LATE(VALUE_FIELD) MAPPED(VALUE_FIELD) SUMMED(VALUE_FIELD)
} Values;
typedef struct { real slot[SLOTS]; } Terms;
typedef struct { stat slot[SLOTS]; } Totals;

#define EACH_SLOT(s) UNROLL for (int s = 0; s < SLOTS; s++)
