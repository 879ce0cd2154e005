package org.apache.kudu.client;

import org.apache.kudu.ColumnSchema.ColumnSchemaBuilder;
import org.apache.kudu.Common.ColumnPredicatePB;
import org.apache.kudu.Type;

/**
 * A predicate that the client sends just as it is given: it neither merges it with others nor
 * prunes tablets by it. That is the only way to make the Java client send a Bloom filter. The class
 * is in the client's package because the constructor that it needs is not public.
 */
public final class WirePredicate extends KuduPredicate {
    private final ColumnPredicatePB message;

    /** The client files it under a column that no table has, one for each position in a scan. */
    public WirePredicate(int position, ColumnPredicatePB message) {
        super(
                PredicateType.RANGE,
                new ColumnSchemaBuilder("wire predicate " + position, Type.BOOL).build(),
                null,
                null);
        this.message = message;
    }

    /** One that matches nothing has no form on the wire, and stays as it is. */
    public static KuduPredicate of(int position, KuduPredicate predicate) {
        return predicate.getType() == PredicateType.NONE
                ? predicate
                : new WirePredicate(position, predicate.toPB());
    }

    @Override
    public ColumnPredicatePB toPB() {
        return message;
    }
}
