package puku.bench;

import java.util.Arrays;

/** How long each of some operations took. */
final class Latencies {
    private final long[] sortedNanos;

    Latencies(long[] nanos) {
        sortedNanos = Arrays.stream(nanos).sorted().toArray();
    }

    /** Their number, the median and the 99th percentile, in seconds. */
    @Override
    public String toString() {
        return sortedNanos.length + " " + percentile(50) + " " + percentile(99);
    }

    private double percentile(int percent) {
        return sortedNanos[(int) ((sortedNanos.length * (long) percent - 1) / 100)] / 1e9;
    }
}
