#include "storage/news.h"

#include "storage/state.h"

uint64_t tablet_last_change(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    return tablet->counters.last_change;
}

bool tablet_has_news(struct tablet *tablet, uint64_t since) {
    return tablet_last_change(tablet) >= since;
}
