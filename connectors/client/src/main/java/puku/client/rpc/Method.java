package puku.client.rpc;

import org.apache.kudu.shaded.com.google.protobuf.Parser;

import puku.client.PukuException;
import puku.wire.Envelope.Empty;
import puku.wire.Lake.LakeReply;
import puku.wire.Lookup.LookupReply;
import puku.wire.MasterOuterClass.AlterTableReply;
import puku.wire.MasterOuterClass.ConnectToMasterReply;
import puku.wire.MasterOuterClass.GetTableLocationsReply;
import puku.wire.MasterOuterClass.GetTabletLocationsReply;
import puku.wire.MasterOuterClass.IsAlterTableDoneReply;
import puku.wire.MasterOuterClass.Role;
import puku.wire.Tserver.KeepAliveReply;
import puku.wire.Tserver.ScanReply;
import puku.wire.Tserver.SplitKeyRangeReply;

import java.util.function.Function;

/** A call that servers answer with a T. */
public final class Method<T> {
    private static final String MASTER = "kudu.master.MasterService";
    private static final String TSERVER = "kudu.tserver.TabletServerService";

    public static final Method<Empty> IDENTIFY =
            new Method<>("puku.ServerService", "Identify", Empty.parser());
    public static final Method<LakeReply> LAKE =
            new Method<>("puku.MasterService", "Lake", LakeReply.parser());
    public static final Method<ConnectToMasterReply> CONNECT_TO_MASTER = new Method<>(
            MASTER,
            "ConnectToMaster",
            ConnectToMasterReply.parser(),
            reply -> reply.hasError() || reply.getRole() == Role.LEADER
                    ? Failures.of(reply.getError())
                    : new PukuException(
                            PukuException.Code.NOT_LEADER, "that master does not lead"));
    public static final Method<GetTableLocationsReply> GET_TABLE_LOCATIONS = new Method<>(
            MASTER,
            "GetTableLocations",
            GetTableLocationsReply.parser(),
            reply -> Failures.of(reply.getError()));
    public static final Method<GetTabletLocationsReply> GET_TABLET_LOCATIONS = new Method<>(
            MASTER,
            "GetTabletLocations",
            GetTabletLocationsReply.parser(),
            reply -> Failures.of(reply.getError()));
    public static final Method<AlterTableReply> ALTER_TABLE = new Method<>(
            "puku.MasterService",
            "AlterTable",
            AlterTableReply.parser(),
            reply -> Failures.of(reply.getError()));
    public static final Method<IsAlterTableDoneReply> IS_ALTER_TABLE_DONE = new Method<>(
            MASTER,
            "IsAlterTableDone",
            IsAlterTableDoneReply.parser(),
            reply -> Failures.of(reply.getError()));
    public static final Method<ScanReply> SCAN = new Method<>(
            TSERVER, "Scan", ScanReply.parser(), reply -> Failures.of(reply.getError()));
    public static final Method<KeepAliveReply> KEEP_ALIVE = new Method<>(
            TSERVER,
            "ScannerKeepAlive",
            KeepAliveReply.parser(),
            reply -> Failures.of(reply.getError()));
    public static final Method<SplitKeyRangeReply> SPLIT_KEY_RANGE = new Method<>(
            TSERVER,
            "SplitKeyRange",
            SplitKeyRangeReply.parser(),
            reply -> Failures.of(reply.getError()));
    public static final Method<ScanReply> AGGREGATE = new Method<>(
            "puku.AggregateService",
            "Aggregate",
            ScanReply.parser(),
            reply -> Failures.of(reply.getError()));
    public static final Method<LookupReply> LOOKUP = new Method<>(
            "puku.TabletService",
            "Lookup",
            LookupReply.parser(),
            reply -> Failures.of(reply.getError()));

    final String service;
    final String name;
    final Parser<T> parser;
    final Function<T, PukuException> failure;

    /** One whose failures are all errors of the RPC layer. */
    public Method(String service, String name, Parser<T> parser) {
        this(service, name, parser, reply -> null);
    }

    /** The function gives the failure that a reply holds, or null. */
    public Method(
            String service, String name, Parser<T> parser, Function<T, PukuException> failure) {
        this.service = service;
        this.name = name;
        this.parser = parser;
        this.failure = failure;
    }
}
