/* status.h: struct error to and from the error fields of Kudu's replies.
 *
 * Such a field has a service code and a status. Kudu's C++ client mostly acts on the first and its
 * Java client on the second, so both matter. The _to_pb functions borrow err and allocate from
 * arena. The _from_pb functions let NULL through. Threads: any. */
#pragma once

#include "rpc/method.h"

Kudu__Status *status_to_pb(const struct error *err, struct arena *arena);
MUST_USE struct error *status_from_pb(const Kudu__Status *status);

/* The status follows from err, except where clients need a certain one with the code:
 * TABLET_NOT_FOUND and SCANNER_EXPIRED go with NOT_FOUND, TABLET_NOT_RUNNING with ILLEGAL_STATE,
 * and TXN_ILLEGAL_STATE and the INVALID_ codes with INVALID_ARGUMENT. Given UNKNOWN, ERR_MISMATCH
 * picks its own code. ERR_DENIED always does. Send ERR_BUSY with rpc_call_fail instead. */
Kudu__TabletError *tablet_error_to_pb(Kudu__TabletError__Code code, const struct error *err,
                                      struct arena *arena);
/* ERR_NOT_LEADER stands for every answer that means "try another replica", a missing tablet too.
 * A scanner that is gone, or a snapshot outside the history, is ERR_EXPIRED. */
MUST_USE struct error *tablet_error_from_pb(const Kudu__TabletError *pb);

/* Given UNKNOWN, ERR_NOT_FOUND, ERR_EXISTS, ERR_NOT_LEADER, ERR_UNAVAILABLE and ERR_DENIED pick
 * their own. */
Kudu__MasterError *master_error_to_pb(Kudu__MasterError__Code code, const struct error *err,
                                      struct arena *arena);
/* ERR_NOT_LEADER: look for the leader again. ERR_UNAVAILABLE: ask the same master later. */
MUST_USE struct error *master_error_from_pb(const Kudu__MasterError *pb);

/* A reply of that type that says "not authorized", which Kudu's clients would not make of an error
 * of the RPC layer. NULL unless err is ERR_DENIED, and the type can hold an error alone. */
void *denial_to_pb(const ProtobufCMessageDescriptor *type, const struct error *err,
                   struct arena *arena);
bool reply_has_error(const void *reply);
