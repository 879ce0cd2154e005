package puku.differential;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.kudu.ColumnSchema;
import org.apache.kudu.Common.ColumnPredicatePB;
import org.apache.kudu.client.Bytes;
import org.apache.kudu.shaded.com.google.protobuf.ByteString;

import puku.compat.Rows;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.sql.Date;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.stream.IntStream;

/** The blocked Bloom filter that Impala sends with a scan, which the Java client lacks. */
final class Bloom {
    private static final long MULTIPLIER = 0x880355f21e6d1965L;
    private static final int STAND_IN_FOR_EMPTY = 0x7dca7eee;
    private static final int LOG_BLOCK_BYTES = 5;
    private static final int[] SALTS = {
        0x47b6137b,
        0x44974d91,
        0x8824ad5b,
        0xa2b7289d,
        0x705495c7,
        0x2df1424b,
        0x9efc4947,
        0x5c6bfb31
    };

    private final ColumnSchema column;
    private final int logBytes;
    private final int seed;
    private final BitSet bits = new BitSet();

    Bloom(Dice dice, ColumnSchema column, List<Object> values) {
        this.column = column;
        this.logBytes = LOG_BLOCK_BYTES + dice.between(1, 5);
        this.seed = dice.percent(50) ? 0 : dice.nextInt();
        values.forEach(value -> positions(value).forEach(bits::set));
    }

    boolean mayHold(Object value) {
        return positions(value).allMatch(bits::get);
    }

    /** Either bound may be null. */
    ColumnPredicatePB predicate(Object lower, Object upper) {
        ColumnPredicatePB.Builder message =
                ColumnPredicatePB.newBuilder().setColumn(column.getName());
        ColumnPredicatePB.InBloomFilter.Builder filter = message.getInBloomFilterBuilder();
        filter.addBloomFiltersBuilder()
                .setLogSpaceBytes(logBytes)
                .setBloomData(ByteString.copyFrom(Arrays.copyOf(bits.toByteArray(), 1 << logBytes)))
                .setAlwaysFalse(bits.isEmpty())
                .setHashSeed(seed)
                .setHashAlgorithm(org.apache.kudu.Hash.HashAlgorithm.FAST_HASH);
        if (lower != null) {
            filter.setLower(ByteString.copyFrom(cell(lower)));
        }
        if (upper != null) {
            filter.setUpper(ByteString.copyFrom(cell(upper)));
        }
        return message.build();
    }

    /** One bit in each of the eight words of a block. */
    private IntStream positions(Object value) {
        byte[] cell = cell(value);
        long wide = fastHash(cell.length == 0 ? Bytes.fromInt(STAND_IN_FOR_EMPTY) : cell);
        int hash = (int) (wide - (wide >>> 32));
        long rehash =
                (Integer.toUnsignedLong(hash) * 0x7850f11ec6d14889L + 0x6773610597ca4c63L) >>> 32;
        int block = (int) rehash & ((1 << (logBytes - LOG_BLOCK_BYTES)) - 1);
        return IntStream.range(0, SALTS.length)
                .map(word -> (block * SALTS.length + word) * 32 + ((hash * SALTS[word]) >>> 27));
    }

    private long fastHash(byte[] bytes) {
        long hash = Integer.toUnsignedLong(seed) ^ (bytes.length * MULTIPLIER);
        ByteBuffer words =
                ByteBuffer.wrap(Arrays.copyOf(bytes, (bytes.length + 7) & ~7)).order(LITTLE_ENDIAN);
        while (words.hasRemaining()) {
            hash = (hash ^ mix(words.getLong())) * MULTIPLIER;
        }
        return mix(hash);
    }

    private static long mix(long word) {
        long mixed = (word ^ (word >>> 23)) * 0x2127599bf4325c37L;
        return mixed ^ (mixed >>> 47);
    }

    private byte[] cell(Object value) {
        return switch (column.getType()) {
            case BOOL -> Bytes.fromBoolean((Boolean) value);
            case INT8 -> new byte[] {(Byte) value};
            case INT16 -> Bytes.fromShort((Short) value);
            case INT32 -> Bytes.fromInt((Integer) value);
            case INT64, UNIXTIME_MICROS -> Bytes.fromLong((Long) value);
            case FLOAT -> Bytes.fromFloat((Float) value);
            case DOUBLE -> Bytes.fromDouble((Double) value);
            case DATE -> Bytes.fromInt((int) ((Date) value).toLocalDate().toEpochDay());
            case DECIMAL -> Bytes.fromBigDecimal(
                    (BigDecimal) value, column.getTypeAttributes().getPrecision());
            case STRING, VARCHAR -> ((String) value).getBytes(UTF_8);
            case BINARY -> (byte[]) Rows.forClient(value);
        };
    }
}
