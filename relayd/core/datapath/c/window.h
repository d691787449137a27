/* The replay window. It is the twin of relayd_protocol/window.py. */
#include <stdbool.h>

typedef struct {
    uint32_t newest;
    uint8_t lost;
    uint64_t holes; /* bit N stands for the number N + 1 behind the newest */
} ReplayWindow;

static bool window_accept(ReplayWindow *window, uint32_t sequence) {
    uint32_t ahead = sequence - window->newest, behind = -ahead;
    if (ahead && ahead < 1u << 31) {
        uint32_t skipped = ahead - 1;
        uint64_t older = ahead < REPLAY_WINDOW ? window->holes << ahead : 0;
        window->holes = older | (skipped < REPLAY_WINDOW ? (1ull << skipped) - 1 : ~0ull);
        window->newest = sequence;
        window->lost += (uint8_t)skipped;
        return true;
    }
    if (!behind || behind > REPLAY_WINDOW || !(window->holes >> (behind - 1) & 1)) return false;
    window->holes &= ~(1ull << (behind - 1));
    window->lost--;
    return true;
}
