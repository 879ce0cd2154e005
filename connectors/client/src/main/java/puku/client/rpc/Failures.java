package puku.client.rpc;

import puku.client.PukuException;
import puku.client.PukuException.Code;
import puku.wire.Envelope.RpcError;
import puku.wire.MasterOuterClass.MasterError;
import puku.wire.Table.Status;
import puku.wire.Tserver.TabletError;

import java.util.EnumSet;
import java.util.List;

/** The wire's errors as exceptions, as rpc/status.c reads them. An absent error gives null. */
public final class Failures {
    private static final List<Code> SERVERS_CODES =
            List.copyOf(EnumSet.range(Code.INVALID, Code.DENIED));

    private Failures() {}

    public static PukuException of(TabletError error) {
        if (!error.hasCode()) {
            return null;
        }
        switch (error.getCode()) {
            case TABLET_NOT_FOUND:
            case TABLET_NOT_RUNNING:
            case TABLET_FAILED:
            case NOT_THE_LEADER:
                return of(Code.NOT_LEADER, error.getStatus());
            case INVALID_SNAPSHOT:
            case SCANNER_EXPIRED:
                return of(Code.EXPIRED, error.getStatus());
            case MISMATCHED_SCHEMA:
                return of(Code.MISMATCH, error.getStatus());
            case THROTTLED:
                return of(Code.BUSY, error.getStatus());
            default:
                return of(error.getStatus());
        }
    }

    public static PukuException of(MasterError error) {
        if (!error.hasCode()) {
            return null;
        }
        switch (error.getCode()) {
            case NOT_THE_LEADER:
                return of(Code.NOT_LEADER, error.getStatus());
            case NOT_READY:
                return of(Code.UNAVAILABLE, error.getStatus());
            default:
                return of(error.getStatus());
        }
    }

    static PukuException of(RpcError error) {
        int own = error.getPukuCode();
        return new PukuException(
                own >= 1 && own <= SERVERS_CODES.size()
                        ? SERVERS_CODES.get(own - 1)
                        : codeOf(error.getCode()),
                error.getMessage());
    }

    public static PukuException of(Status status) {
        return of(codeOf(status.getCode()), status);
    }

    private static PukuException of(Code code, Status status) {
        return new PukuException(code, status.getMessage());
    }

    private static Code codeOf(RpcError.Code code) {
        switch (code) {
            case TOO_BUSY:
                return Code.BUSY;
            case UNAVAILABLE:
                return Code.UNAVAILABLE;
            case NO_SUCH_METHOD:
            case NO_SUCH_SERVICE:
                return Code.UNSUPPORTED;
            case FATAL_UNAUTHORIZED:
                return Code.UNAUTHENTICATED;
            default:
                return Code.INVALID;
        }
    }

    private static Code codeOf(Status.Code code) {
        switch (code) {
            case INVALID_ARGUMENT:
                return Code.INVALID;
            case NOT_FOUND:
                return Code.NOT_FOUND;
            case ALREADY_PRESENT:
                return Code.EXISTS;
            case NOT_SUPPORTED:
                return Code.UNSUPPORTED;
            case ILLEGAL_STATE:
            case ABORTED:
                return Code.NOT_LEADER;
            case SERVICE_UNAVAILABLE:
                return Code.UNAVAILABLE;
            case TIMED_OUT:
                return Code.TIMEOUT;
            case NOT_AUTHORIZED:
                return Code.DENIED;
            case CORRUPTION:
                return Code.CORRUPT;
            default:
                return Code.IO;
        }
    }
}
