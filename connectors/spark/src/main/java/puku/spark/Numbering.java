package puku.spark;

import puku.client.RowIds;

import java.io.Serializable;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.security.SecureRandom;

/**
 * One job's share of the {@link RowIds}. All attempts at a task use the same ones.
 *
 * <pre>42 bits of milliseconds since 1970 | 32 random | 22 of the task | 30 of the row</pre>
 */
final class Numbering implements Serializable {
    private static final long serialVersionUID = 1;
    private static final int RANDOM_BITS = 32;
    private static final int TASK_BITS = 22;
    private static final int ROW_BITS = 30;

    private final BigInteger first = BigInteger.valueOf(System.currentTimeMillis())
            .shiftLeft(RANDOM_BITS)
            .or(new BigInteger(RANDOM_BITS, new SecureRandom()))
            .shiftLeft(TASK_BITS + ROW_BITS);

    BigDecimal id(int partition, long row) {
        if (partition >= 1 << TASK_BITS || row >= 1L << ROW_BITS) {
            throw Errors.unsupported(
                    "%d tasks can each add %d rows without a key: repartition",
                    1 << TASK_BITS, 1L << ROW_BITS);
        }
        return new BigDecimal(first.add(BigInteger.valueOf(((long) partition << ROW_BITS) + row)));
    }
}
