package puku.client;

import org.apache.kudu.client.KuduException;
import org.apache.kudu.client.Status;

import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;

/** Every failure of this library. Programs branch on the code, people read the message. */
public final class PukuException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** Up to DENIED those of base/error.h, which has their meanings, and in its order. */
    public enum Code {
        INVALID,
        NOT_FOUND,
        EXISTS,
        UNSUPPORTED,
        MISMATCH,
        EXPIRED,
        BUSY,
        NOT_LEADER,
        UNAVAILABLE,
        NETWORK,
        TIMEOUT,
        CANCELLED,
        IO,
        NO_SPACE,
        CORRUPT,
        IMMUTABLE,
        UNAUTHENTICATED,
        DENIED,
        /** A transaction was aborted for another's write or a tablet's absence: run it again. */
        CONFLICT,
        /** It was aborted for any other reason. */
        ABORTED,
        /** It may or may not have been committed. */
        IN_DOUBT
    }

    private final Code code;

    public PukuException(Code code, String message) {
        this(code, message, null);
    }

    public PukuException(Code code, String message, Throwable cause) {
        super(message, cause);
        this.code = code;
    }

    public Code code() {
        return code;
    }

    /** Keeps the code, and puts the context before the message, unless a server already has. */
    public PukuException within(String context) {
        String prefix = context + ": ";
        return String.valueOf(getMessage()).startsWith(prefix)
                ? this
                : new PukuException(code, prefix + getMessage(), this);
    }

    /** Unwraps what a future or kudu-client threw. */
    public static PukuException of(Throwable failure) {
        if (failure instanceof PukuException) {
            return (PukuException) failure;
        } else if (failure instanceof CompletionException
                || failure instanceof ExecutionException) {
            return of(failure.getCause());
        } else if (failure instanceof KuduException) {
            Status status = ((KuduException) failure).getStatus();
            return new PukuException(codeOf(status), failure.getMessage(), failure);
        } else if (failure instanceof IllegalArgumentException) {
            return new PukuException(Code.INVALID, failure.getMessage(), failure);
        } else if (failure instanceof InterruptedException) {
            Thread.currentThread().interrupt();
            return new PukuException(Code.CANCELLED, "interrupted", failure);
        }
        return new PukuException(Code.IO, failure.toString(), failure);
    }

    /** Waits for one of this library's futures. Unlike join, it can be interrupted. */
    public static <T> T await(Future<T> future) {
        try {
            return future.get();
        } catch (ExecutionException | InterruptedException e) {
            throw of(e);
        }
    }

    static Code codeOf(Status status) {
        if (status.isNotFound()) {
            return Code.NOT_FOUND;
        } else if (status.isAlreadyPresent()) {
            return Code.EXISTS;
        } else if (status.isInvalidArgument()) {
            return Code.INVALID;
        } else if (status.isNotSupported()) {
            return Code.UNSUPPORTED;
        } else if (status.isTimedOut()) {
            return Code.TIMEOUT;
        } else if (status.isNotAuthorized()) {
            return Code.DENIED;
        } else if (status.isImmutable()) {
            return Code.IMMUTABLE;
        }
        return status.isServiceUnavailable() || status.isNetworkError()
                ? Code.UNAVAILABLE
                : Code.IO;
    }
}
