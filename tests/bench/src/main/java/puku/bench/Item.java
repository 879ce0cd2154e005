package puku.bench;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.trino.tpch.LineItem;

import java.nio.ByteBuffer;
import java.util.List;

/** One row of lineitem, as a record of fixed size in a buffer. Money is in cents, dates in days. */
record Item(ByteBuffer buffer, int at) {
    static final int BYTES = 80;
    static final List<String> INSTRUCTIONS =
            List.of("DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN");
    static final List<String> MODES =
            List.of("REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB");
    private static final int KEY_BYTES = 9;

    static byte[] encode(LineItem item) {
        byte[] comment = item.getComment().getBytes(US_ASCII);
        return ByteBuffer.allocate(BYTES)
                .putLong(item.getOrderKey())
                .put((byte) item.getLineNumber())
                .putInt(Math.toIntExact(item.getPartKey()))
                .putInt(Math.toIntExact(item.getSupplierKey()))
                .put((byte) item.getQuantity())
                .putInt(Math.toIntExact(item.getExtendedPriceInCents()))
                .put((byte) item.getDiscountPercent())
                .put((byte) item.getTaxPercent())
                .put((byte) item.getReturnFlag().charAt(0))
                .put((byte) item.getStatus().charAt(0))
                .putShort((short) item.getShipDate())
                .putShort((short) item.getCommitDate())
                .putShort((short) item.getReceiptDate())
                .put((byte) INSTRUCTIONS.indexOf(item.getShipInstructions()))
                .put((byte) MODES.indexOf(item.getShipMode()))
                .put((byte) comment.length)
                .put(comment)
                .array();
    }

    long orderKey() {
        return buffer.getLong(at);
    }

    int lineNumber() {
        return buffer.get(at + 8);
    }

    long partKey() {
        return buffer.getInt(at + 9);
    }

    long supplierKey() {
        return buffer.getInt(at + 13);
    }

    long quantity() {
        return buffer.get(at + 17) * 100L;
    }

    long price() {
        return buffer.getInt(at + 18);
    }

    long discount() {
        return buffer.get(at + 22);
    }

    long tax() {
        return buffer.get(at + 23);
    }

    byte returnFlag() {
        return buffer.get(at + 24);
    }

    byte status() {
        return buffer.get(at + 25);
    }

    int shipDate() {
        return buffer.getShort(at + 26);
    }

    int commitDate() {
        return buffer.getShort(at + 28);
    }

    int receiptDate() {
        return buffer.getShort(at + 30);
    }

    /** An index of INSTRUCTIONS. */
    int instruction() {
        return buffer.get(at + 32);
    }

    /** An index of MODES. */
    int mode() {
        return buffer.get(at + 33);
    }

    byte[] comment() {
        byte[] comment = new byte[buffer.get(at + 34)];
        buffer.get(at + 35, comment);
        return comment;
    }

    boolean hasValuesOf(Item other) {
        for (int i = KEY_BYTES; i < BYTES; i++) {
            if (buffer.get(at + i) != other.buffer.get(other.at + i)) {
                return false;
            }
        }
        return true;
    }
}
