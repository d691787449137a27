/* A frame as its difference from the frame before. It is the twin of relayd_protocol/frames.py. */
enum {
    INPUTS_BYTES = PLAYERS * UINT8_MAX,
    MARKS_BYTES = 2 * PLAYERS / 4,
    FRAME_BYTES = sizeof(Frame) + MARKS_BYTES + INPUTS_BYTES,
};

/* A run of inputs, each of `size` bytes and in player order. There are at most PLAYERS. */
typedef struct { const uint8_t *at, *end; } Run;

/* Returns the frame's size. */
static size_t encode_frame(uint8_t *frame, Run old, Run new, size_t size, uint32_t digest) {
    uint8_t marks[MARKS_BYTES] = {0}, values[INPUTS_BYTES];
    size_t count = 0, values_bytes = 0;
    for (; old.at < old.end || new.at < new.end; count++) {
        int order = old.at == old.end ? 1 : new.at == new.end ? -1 : memcmp(old.at, new.at, PLAYER_BYTES);
        int mark = order < 0 ? MARK_GONE : order > 0 ? MARK_NEW : memcmp(old.at, new.at, size) ? MARK_CHANGED : MARK_SAME;
        if (mark == MARK_NEW || mark == MARK_CHANGED) {
            size_t skip = mark == MARK_CHANGED ? PLAYER_BYTES : 0;
            memcpy(values + values_bytes, new.at + skip, size - skip);
            values_bytes += size - skip;
        }
        marks[count / 4] |= (uint8_t)(mark << (6 - count % 4 * 2));
        if (order <= 0) old.at += size;
        if (order >= 0) new.at += size;
    }
    size_t marks_bytes = (count + 3) / 4;
    PUT(((Frame *)frame)->digest, digest);
    PUT(((Frame *)frame)->count, count);
    memcpy(frame + sizeof(Frame), marks, marks_bytes);
    memcpy(frame + sizeof(Frame) + marks_bytes, values, values_bytes);
    return sizeof(Frame) + marks_bytes + values_bytes;
}
