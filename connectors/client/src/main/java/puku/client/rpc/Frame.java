package puku.client.rpc;

import org.apache.kudu.shaded.com.google.protobuf.CodedInputStream;
import org.apache.kudu.shaded.com.google.protobuf.CodedOutputStream;
import org.apache.kudu.shaded.com.google.protobuf.MessageLite;
import org.apache.kudu.shaded.com.google.protobuf.Parser;

import puku.client.PukuException;
import puku.wire.Envelope.ReplyHeader;
import puku.wire.Envelope.RequestHeader;
import puku.wire.Envelope.RpcError;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;

/**
 * A reply as it arrived.
 *
 * <pre>u32 BE size | varint size, header | varint size, message, sidecars</pre>
 */
final class Frame {
    private final byte[] bytes;
    private final ReplyHeader header;
    private final int messageStart;
    private final int[] bounds;

    /** The bytes follow the leading size. */
    private Frame(byte[] bytes) throws IOException {
        CodedInputStream in = CodedInputStream.newInstance(bytes);
        this.bytes = bytes;
        header = ReplyHeader.parseFrom(in.readByteArray());
        int size = in.readRawVarint32();
        messageStart = in.getTotalBytesRead();
        if (size != bytes.length - messageStart) {
            throw new IOException("a reply does not fill its frame");
        }
        bounds = new int[header.getSidecarOffsetsCount() + 1];
        int previous = 0;
        for (int i = 0; i < bounds.length; i++) {
            int offset = i == bounds.length - 1 ? size : header.getSidecarOffsets(i);
            if (offset < previous) {
                throw new IOException("a reply's sidecars overlap, or pass its end");
            }
            bounds[i] = messageStart + offset;
            previous = offset;
        }
    }

    static Frame read(InputStream in, int maxBytes) throws IOException {
        int size = ByteBuffer.wrap(readBytes(in, Integer.BYTES)).getInt();
        if (size < 0 || size > maxBytes) {
            throw new IOException("it does not speak Puku's protocol");
        }
        return new Frame(readBytes(in, size));
    }

    private static byte[] readBytes(InputStream in, int size) throws IOException {
        byte[] bytes = new byte[size];
        if (in.readNBytes(bytes, 0, size) < size) {
            throw new EOFException("it closed the connection");
        }
        return bytes;
    }

    static byte[] request(RequestHeader header, MessageLite message) {
        int size = CodedOutputStream.computeMessageSizeNoTag(header)
                + CodedOutputStream.computeMessageSizeNoTag(message);
        byte[] bytes = ByteBuffer.allocate(Integer.BYTES + size).putInt(size).array();
        try {
            CodedOutputStream out = CodedOutputStream.newInstance(bytes, Integer.BYTES, size);
            out.writeMessageNoTag(header);
            out.writeMessageNoTag(message);
        } catch (IOException impossible) {
            throw new UncheckedIOException(impossible);
        }
        return bytes;
    }

    int callId() {
        return header.getCallId();
    }

    /** Throws the error that the frame holds in the place of a message. */
    <T> T message(Parser<T> parser) throws IOException {
        int size = bounds[0] - messageStart;
        if (header.getIsError()) {
            throw Failures.of(RpcError.parser().parseFrom(bytes, messageStart, size));
        }
        return parser.parseFrom(bytes, messageStart, size);
    }

    <T> Reply<T> reply(String server, Method<T> method) throws IOException {
        T message = message(method.parser);
        PukuException failure = method.failure.apply(message);
        if (failure != null) {
            throw failure;
        }
        return new Reply<>(server, message, bytes, bounds);
    }
}
