#include "server/policy.h"

#include <stdatomic.h>

#include "base/checksum.h"
#include "base/map.h"
#include "base/vec.h"
#include "rpc/grants.h"

/* One user's grants. There may be thousands for single tables, but patterns tend to be few. */
struct grantee {
    struct map by_name;
    VEC(const Puku__Grant *) patterns;
};

struct policy {
    atomic_size_t references;
    struct slice encoded;
    uint64_t digest;
    struct map grantees; /* By user. */
    struct map names;    /* By table id. */
    const struct grantee *everyone;
    struct arena arena;
};

static void add_grant(struct policy *policy, Puku__Grant *grant) {
    struct grantee *grantee = map_get(&policy->grantees, slice_of_text(grant->user));
    if (!grantee) {
        grantee = ARENA_NEW(&policy->arena, struct grantee, 1);
        map_put(&policy->grantees, slice_of_text(grant->user), grantee);
    }
    if (strchr(grant->tables, '*'))
        VEC_PUSH(&grantee->patterns, grant);
    else
        map_put(&grantee->by_name, slice_of_text(grant->tables), grant);
}

static struct error *arrange(struct policy *policy) {
    Puku__Policy *pb;
    TRY(pb_decode(&puku__policy__descriptor, policy->encoded, &policy->arena, (void **)&pb));
    for (size_t i = 0; i < pb->n_grants; i++) {
        TRY(grant_check(pb->grants[i]));
        if (pb->grants[i]->has_level) add_grant(policy, pb->grants[i]);
    }
    for (size_t i = 0; i < pb->n_tables; i++)
        map_put(&policy->names, pb_slice(pb->tables[i]->id), pb->tables[i]->name);
    policy->everyone = map_get(&policy->grantees, slice_of_text(GRANT_EVERYONE));
    return NULL;
}

struct error *policy_decode(struct slice encoded, struct policy **out) {
    struct policy *policy = NEW(struct policy, .references = 1, .digest = checksum(encoded) | 1);
    policy->encoded = arena_copy(&policy->arena, encoded);
    struct error *err = arrange(policy);
    if (err)
        policy_unref(policy);
    else
        *out = policy;
    return error_wrap(err, "could not read the grants");
}

struct policy *policy_ref(struct policy *policy) {
    policy->references++;
    return policy;
}

void policy_unref(struct policy *policy) {
    if (!policy || --policy->references) return;
    MAP_EACH (entry, &policy->grantees) {
        struct grantee *grantee = entry->value;
        map_release(&grantee->by_name);
        VEC_RELEASE(&grantee->patterns);
    }
    map_release(&policy->grantees);
    map_release(&policy->names);
    arena_release(&policy->arena);
    free(policy);
}

struct slice policy_encoded(const struct policy *policy) {
    return policy->encoded;
}

const char *policy_table_name(const struct policy *policy, struct id table) {
    return map_get(&policy->names, id_slice(&table));
}

uint64_t policy_digest(const struct policy *policy) {
    return policy->digest;
}

static bool grantee_may(const struct grantee *grantee, enum right level, const char *table) {
    if (!grantee) return false;
    const Puku__Grant *named = map_get(&grantee->by_name, slice_of_text(table));
    if (named && (enum right)named->level >= level) return true;
    VEC_EACH (each, &grantee->patterns) {
        const char *pattern = (*each)->tables;
        if ((enum right)(*each)->level >= level &&
            strncmp(table, pattern, strlen(pattern) - 1) == 0)
            return true;
    }
    return false;
}

bool policy_allows(const struct policy *policy, const char *user, enum right level,
                   const char *table) {
    return grantee_may(map_get(&policy->grantees, slice_of_text(user)), level, table) ||
           grantee_may(policy->everyone, level, table);
}
