package puku.spark;

import static java.util.stream.Collectors.toList;

import puku.client.Batch;
import puku.client.Scan;
import puku.client.Scanner;
import puku.client.Split;

import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;

/** Finds and deletes the rows that pass a filter, in gaps between keys. It travels to executors. */
final class Sweep implements Serializable {
    private static final long serialVersionUID = 1;
    private static final byte[] UNBOUNDED = {};

    private final Shape shape;
    private final Filter filter;

    Sweep(Shape shape, Filter filter) {
        this.shape = shape;
        this.filter = filter;
    }

    /** A gap in one tablet. */
    static final class Part implements Serializable {
        private static final long serialVersionUID = 1;

        private final Split split;

        /** The split starts at this key, which is not in the gap. Or null. */
        private final byte[] low;

        Part(Split tablet, KeyRange gap) {
            low = gap.low;
            split = new Split(
                    tablet.tablet(),
                    Objects.requireNonNullElse(gap.low, UNBOUNDED),
                    Objects.requireNonNullElse(gap.high, UNBOUNDED),
                    tablet.snapshot(),
                    tablet.branch(),
                    tablet.replicas());
        }
    }

    List<Part> plan(List<KeyRange> gaps, long snapshot) {
        return shape.client().plan(shape.open(), filter.scan(), snapshot, 0).stream()
                .flatMap(tablet -> gaps.stream().map(gap -> new Part(tablet, gap)))
                .collect(toList());
    }

    void forEachKey(Part part, Consumer<Object[]> consumer) {
        Scan scan = filter.scan().select(Field.columns(shape.key));
        try (Scanner scanner = shape.client().read(scan, part.split)) {
            boolean mayBeLow = part.low != null;
            for (Batch batch = scanner.next(); batch != null; batch = scanner.next()) {
                for (int row = 0; row < batch.rows(); row++) {
                    Object[] key = batch.row(row);
                    if (!mayBeLow || !Arrays.equals(part.low, shape.coder().encode(key))) {
                        consumer.accept(key);
                    }
                    mayBeLow = false;
                }
            }
        }
    }

    void delete(Part part, Sink sink) {
        forEachKey(part, sink::delete);
        sink.flush();
    }
}
