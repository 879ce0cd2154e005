package puku.bench;

import java.util.Arrays;
import java.util.SplittableRandom;

/** Draws rows by Zipf's law with YCSB's exponent. As there, the popular ones are scattered. */
final class Zipfian {
    private static final double EXPONENT = 0.99;

    private final double[] cumulative;
    private final int[] rowOfRank;

    Zipfian(int rows) {
        cumulative = new double[rows];
        double sum = 0;
        for (int rank = 0; rank < rows; rank++) {
            sum += Math.pow(rank + 1, -EXPONENT);
            cumulative[rank] = sum;
        }
        rowOfRank = Tables.sample(new SplittableRandom(1), rows, rows);
    }

    int next(SplittableRandom random) {
        double point = random.nextDouble(cumulative[cumulative.length - 1]);
        int found = Arrays.binarySearch(cumulative, point);
        return rowOfRank[found < 0 ? -found - 1 : found];
    }
}
