package puku.differential;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;

/** All the chance in one trial. */
final class Dice extends Random {
    private static final long serialVersionUID = 1;

    /** Random starts alike from seeds that are close, so the seed is scrambled first. */
    Dice(long seed) {
        super(new SplittableRandom(seed).nextLong());
    }

    boolean percent(int chance) {
        return nextInt(100) < chance;
    }

    /** Both ends included. */
    int between(int least, int most) {
        return nextInt(least, most + 1);
    }

    <T> T pick(List<T> choices) {
        return choices.get(nextInt(choices.size()));
    }

    <T> T pick(T[] choices) {
        return choices[nextInt(choices.length)];
    }

    /** Up to so many different choices, in random order. */
    <T> List<T> some(List<T> choices, int count) {
        List<T> shuffled = new ArrayList<>(choices);
        Collections.shuffle(shuffled, this);
        return List.copyOf(shuffled.subList(0, Math.min(count, shuffled.size())));
    }
}
