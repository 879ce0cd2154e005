package puku.bench;

import static java.nio.charset.StandardCharsets.US_ASCII;

import org.apache.kudu.client.Operation;
import org.apache.kudu.client.PartialRow;
import org.apache.kudu.util.DateUtil;

import java.math.BigDecimal;
import java.sql.Date;
import java.util.List;
import java.util.stream.IntStream;

/**
 * What lineitem should hold. Each row keeps its key, and has the other 14 values of some generated
 * row: at first its own. Threads may change different rows at once.
 */
final class Contents {
    private static final Date[] DATES = IntStream.range(0, 30 * 366)
            .mapToObj(DateUtil::epochDaysToSqlDate)
            .toArray(Date[]::new);
    private static final byte[][] INSTRUCTIONS = encoded(Item.INSTRUCTIONS);
    private static final byte[][] MODES = encoded(Item.MODES);

    private final Items items;
    private final int[] sources;

    Contents(Items items) {
        this.items = items;
        this.sources = IntStream.range(0, items.count()).toArray();
    }

    int rows() {
        return sources.length;
    }

    Item generated(int row) {
        return items.get(row);
    }

    Item values(int row) {
        return items.get(sources[row]);
    }

    /** Gives the row the values of a generated one. Throws unless that changes it. */
    void change(int row, int source) {
        if (values(row).hasValuesOf(items.get(source))) {
            throw new IllegalStateException("row " + row + " would not change");
        }
        sources[row] = source;
    }

    /** Sets every cell of the operation to what the row should hold. */
    Operation fill(Operation operation, int row) {
        Item key = generated(row);
        Item values = values(row);
        PartialRow cells = operation.getRow();
        cells.addLong(0, key.orderKey());
        cells.addInt(1, key.lineNumber());
        cells.addLong(2, values.partKey());
        cells.addLong(3, values.supplierKey());
        cells.addDecimal(4, BigDecimal.valueOf(values.quantity(), 2));
        cells.addDecimal(5, BigDecimal.valueOf(values.price(), 2));
        cells.addDecimal(6, BigDecimal.valueOf(values.discount(), 2));
        cells.addDecimal(7, BigDecimal.valueOf(values.tax(), 2));
        cells.addStringUtf8(8, new byte[] {values.returnFlag()});
        cells.addStringUtf8(9, new byte[] {values.status()});
        cells.addDate(10, DATES[values.shipDate()]);
        cells.addDate(11, DATES[values.commitDate()]);
        cells.addDate(12, DATES[values.receiptDate()]);
        cells.addStringUtf8(13, INSTRUCTIONS[values.instruction()]);
        cells.addStringUtf8(14, MODES[values.mode()]);
        cells.addStringUtf8(15, values.comment());
        return operation;
    }

    /** What {@link Tables#hash} should give for the row. */
    long hash(int row) {
        Item key = generated(row);
        Item values = values(row);
        long hash = 0;
        for (long cell : new long[] {
            key.orderKey(),
            key.lineNumber(),
            values.partKey(),
            values.supplierKey(),
            values.quantity(),
            values.price(),
            values.discount(),
            values.tax(),
            values.returnFlag(),
            values.status(),
            values.shipDate(),
            values.commitDate(),
            values.receiptDate(),
            Item.INSTRUCTIONS.get(values.instruction()).hashCode(),
            Item.MODES.get(values.mode()).hashCode(),
            new String(values.comment(), US_ASCII).hashCode()
        }) {
            hash = Tables.mix(hash + cell);
        }
        return hash;
    }

    /** What {@link Tables#checksum} should give. */
    String checksum() {
        return Tables.checksum(
                rows(),
                IntStream.range(0, rows()).parallel().mapToLong(this::hash).sum());
    }

    private static byte[][] encoded(List<String> words) {
        return words.stream().map(word -> word.getBytes(US_ASCII)).toArray(byte[][]::new);
    }
}
