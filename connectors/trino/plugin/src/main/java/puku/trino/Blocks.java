package puku.trino;

import io.airlift.slice.Slices;
import io.trino.spi.block.Block;
import io.trino.spi.block.ByteArrayBlock;
import io.trino.spi.block.Int128ArrayBlock;
import io.trino.spi.block.IntArrayBlock;
import io.trino.spi.block.LongArrayBlock;
import io.trino.spi.block.ShortArrayBlock;
import io.trino.spi.block.ValueBlock;
import io.trino.spi.block.VariableWidthBlock;
import io.trino.spi.type.Type;

import puku.client.Vector;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Optional;

/** A reply's columns are laid out as Trino's blocks are, so most take one copy. */
final class Blocks {
    private Blocks() {}

    /** The first row is a multiple of eight. */
    static Block decode(Type type, Vector vector, int first, int rows) {
        Optional<long[]> valid = validity(vector, first, rows);
        if (vector.width() == 0) {
            return strings(vector, first, rows, valid);
        }
        ByteBuffer values = view(vector.values(), first * vector.width(), rows * vector.width());
        Class<? extends ValueBlock> block = type.getValueBlockType();
        if (block == LongArrayBlock.class) {
            long[] longs = new long[rows];
            if (vector.width() == Long.BYTES) {
                values.asLongBuffer().get(longs);
            } else {
                Arrays.setAll(longs, row -> vector.getLong(first + row));
            }
            return new LongArrayBlock(rows, valid, longs);
        } else if (block == IntArrayBlock.class) {
            int[] ints = new int[rows];
            values.asIntBuffer().get(ints);
            return new IntArrayBlock(rows, valid, ints);
        } else if (block == ShortArrayBlock.class) {
            short[] shorts = new short[rows];
            values.asShortBuffer().get(shorts);
            return new ShortArrayBlock(rows, valid, shorts);
        } else if (block == ByteArrayBlock.class) {
            byte[] bytes = new byte[rows];
            values.get(bytes);
            return new ByteArrayBlock(rows, valid, bytes);
        }
        long[] halves = new long[2 * rows];
        for (int i = 0; i < halves.length; i++) {
            halves[i ^ 1] = values.getLong(i * Long.BYTES); // Trino puts the high half first.
        }
        return new Int128ArrayBlock(rows, valid, halves);
    }

    /** Copied, or each block would keep the whole reply alive and be charged for it. */
    private static Block strings(Vector vector, int first, int rows, Optional<long[]> valid) {
        int[] offsets = new int[rows + 1];
        view(vector.values(), first * Integer.BYTES, offsets.length * Integer.BYTES)
                .asIntBuffer()
                .get(offsets);
        int start = offsets[0];
        for (int i = 0; i < offsets.length; i++) {
            offsets[i] -= start;
        }
        byte[] bytes = new byte[offsets[rows]];
        vector.bytes().get(start, bytes);
        return new VariableWidthBlock(rows, Slices.wrappedBuffer(bytes), offsets, valid);
    }

    /** Empty if there is no NULL, which lets the engine take its faster loops. */
    static Optional<long[]> validity(Vector vector, int first, int rows) {
        if (vector.valid() == null) {
            return Optional.empty();
        }
        long[] words = new long[Math.ceilDiv(rows, Long.SIZE)];
        byte[] bytes = new byte[words.length * Long.BYTES];
        vector.valid().get(first / Byte.SIZE, bytes, 0, Math.ceilDiv(rows, Byte.SIZE));
        view(ByteBuffer.wrap(bytes), 0, bytes.length).asLongBuffer().get(words);
        int present = 0;
        for (long word : words) {
            present += Long.bitCount(word);
        }
        return present == rows ? Optional.empty() : Optional.of(words);
    }

    private static ByteBuffer view(ByteBuffer buffer, int start, int size) {
        return buffer.slice(start, size).order(ByteOrder.LITTLE_ENDIAN);
    }
}
