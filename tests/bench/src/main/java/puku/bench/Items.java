package puku.bench;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.trino.tpch.LineItem;
import io.trino.tpch.LineItemGenerator;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.Writer;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;

/**
 * The rows of TPC-H's lineitem, in key order, in a mapped file. They are generated once, so that the
 * client spends neither time nor garbage on them while it is timed.
 *
 * <p>As a program: {@code generate SCALE FILE} writes that file, and {@code csv FILE CSV} converts it.
 */
public final class Items {
    private static final int CHUNK_ROWS = 1 << 24; // A mapping holds 2 GiB at most.

    private final List<ByteBuffer> chunks = new ArrayList<>();
    private final int count;

    Items(Path file) throws IOException {
        try (FileChannel channel = FileChannel.open(file)) {
            long size = channel.size();
            long step = (long) CHUNK_ROWS * Item.BYTES;
            for (long at = 0; at < size; at += step) {
                long length = Math.min(step, size - at);
                chunks.add(
                        channel.map(FileChannel.MapMode.READ_ONLY, at, length).load());
            }
            count = Math.toIntExact(size / Item.BYTES);
        }
    }

    int count() {
        return count;
    }

    Item get(int row) {
        return new Item(chunks.get(row / CHUNK_ROWS), row % CHUNK_ROWS * Item.BYTES);
    }

    public static void main(String[] arguments) throws IOException {
        if (arguments[0].equals("generate")) {
            generate(Double.parseDouble(arguments[1]), Path.of(arguments[2]));
        } else {
            new Items(Path.of(arguments[1])).writeCsv(Path.of(arguments[2]));
        }
    }

    private static void generate(double scale, Path file) throws IOException {
        try (OutputStream out = new BufferedOutputStream(Files.newOutputStream(file), 1 << 20)) {
            for (LineItem item : new LineItemGenerator(scale, 1, 1)) {
                out.write(Item.encode(item));
            }
        }
    }

    private void writeCsv(Path file) throws IOException {
        try (Writer out = Files.newBufferedWriter(file, US_ASCII)) {
            StringJoiner header = new StringJoiner(",", "", "\n");
            Lineitem.COLUMNS.forEach(column -> header.add(column.getName()));
            out.write(header.toString());
            for (int row = 0; row < count; row++) {
                out.write(csvLine(get(row)));
            }
        }
    }

    private static String csvLine(Item item) {
        StringJoiner line = new StringJoiner(",", "", "\n");
        for (Object cell : List.of(
                item.orderKey(),
                item.lineNumber(),
                item.partKey(),
                item.supplierKey(),
                BigDecimal.valueOf(item.quantity(), 2),
                BigDecimal.valueOf(item.price(), 2),
                BigDecimal.valueOf(item.discount(), 2),
                BigDecimal.valueOf(item.tax(), 2),
                (char) item.returnFlag(),
                (char) item.status(),
                LocalDate.ofEpochDay(item.shipDate()),
                LocalDate.ofEpochDay(item.commitDate()),
                LocalDate.ofEpochDay(item.receiptDate()),
                Item.INSTRUCTIONS.get(item.instruction()),
                Item.MODES.get(item.mode()),
                '"' + new String(item.comment(), US_ASCII) + '"')) {
            line.add(cell.toString());
        }
        return line.toString();
    }
}
