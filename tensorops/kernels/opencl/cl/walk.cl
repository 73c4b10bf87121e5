// From a work-item's number to its place in each operand.
//
// The number is split into RANK coordinates, fastest first. Each of TRACKS tracks is their sum
// weighted by its own strides. The first tracks are the operands' offsets. Later ones are positions
// along an axis that was padded or split, for bounds checks.
//   SERIAL  1 on CPUs, where a work-item loops over all of axis 0

typedef struct { index size, magic, shift, stride[TRACKS]; } Axis;
// A count of 0 makes the kernel return at once: such a launch only has the driver compile it.
typedef struct { index count; Axis axis[RANK]; } Walk;
typedef struct { index at[TRACKS]; } Place;

#define EACH_TRACK(k) UNROLL for (int k = 0; k < TRACKS; k++)

INLINE Place advance(Place place, const index *stride, index steps) {
    EACH_TRACK(k) place.at[k] += steps * stride[k];
    return place;
}

// Moves `place` by the fastest coordinate of `number`, and returns the number of the other ones.
INLINE index take_axis(Place *place, const Axis *axis, index number) {
    index rest = quotient(number, axis->magic, axis->shift);
    *place = advance(*place, axis->stride, number - rest * axis->size);
    return rest;
}

INLINE Place locate(const Walk *walk, int first_axis, index number) {
    Place place = {{0}};
    UNROLL for (int d = first_axis; d < RANK - 1; d++)
        number = take_axis(&place, &walk->axis[d], number);
    return first_axis < RANK ? advance(place, walk->axis[RANK - 1].stride, number) : place;
}

// Runs the next statement at each of this work-item's places.
#define EACH_PLACE(place, walk)                                                                   \
    Place place = locate(&walk, SERIAL, get_global_id(0));                                        \
    if ((index)get_global_id(0) < walk.count)                                                     \
        for (index turn = 0; turn < (SERIAL ? walk.axis[0].size : 1);                             \
             turn++, place = advance(place, walk.axis[0].stride, 1))
