#include "storage/schemas.h"

#include "base/buffer.h"

/* Needs the lock, without which a reference that only the set holds cannot be copied. */
static void prune(struct schemas *schemas) {
    MAP_EACH (entry, &schemas->by_stored_form)
        if (((struct schema *)entry->value)->refs == 1)
            schema_unref(map_remove(&schemas->by_stored_form, entry->key));
    schemas->prune_at = 2 * map_count(&schemas->by_stored_form);
}

struct schema *schemas_share(struct schemas *schemas, struct schema *schema) {
    struct buffer stored CLEANUP(buffer_release) = {0};
    schema_encode(schema, &stored);
    LOCK_SCOPE(&schemas->lock);
    struct schema *known = map_get(&schemas->by_stored_form, buffer_slice(&stored));
    if (known) {
        schema_unref(schema);
        return schema_ref(known);
    }
    if (map_count(&schemas->by_stored_form) >= schemas->prune_at) prune(schemas);
    map_put(&schemas->by_stored_form, buffer_slice(&stored), schema_ref(schema));
    return schema;
}

void schemas_release(struct schemas *schemas) {
    MAP_EACH (entry, &schemas->by_stored_form) schema_unref(entry->value);
    map_release(&schemas->by_stored_form);
}
