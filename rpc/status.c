#include "rpc/status.h"

/* Read both ways; the first row that fits wins. Java retries ILLEGAL_STATE and ABORTED elsewhere,
 * so only what another server might do better maps to them. */
static const struct {
    enum error_code error;
    Kudu__Status__Code status;
} codes[] = {
    {ERR_INVALID, KUDU__STATUS__CODE__INVALID_ARGUMENT},
    {ERR_NOT_FOUND, KUDU__STATUS__CODE__NOT_FOUND},
    {ERR_EXISTS, KUDU__STATUS__CODE__ALREADY_PRESENT},
    {ERR_UNSUPPORTED, KUDU__STATUS__CODE__NOT_SUPPORTED},
    {ERR_NOT_LEADER, KUDU__STATUS__CODE__ILLEGAL_STATE},
    {ERR_UNAVAILABLE, KUDU__STATUS__CODE__SERVICE_UNAVAILABLE},
    {ERR_NETWORK, KUDU__STATUS__CODE__NETWORK_ERROR},
    {ERR_TIMEOUT, KUDU__STATUS__CODE__TIMED_OUT},
    {ERR_IO, KUDU__STATUS__CODE__IO_ERROR},
    {ERR_CORRUPT, KUDU__STATUS__CODE__CORRUPTION},
    {ERR_IMMUTABLE, KUDU__STATUS__CODE__IMMUTABLE},
    {ERR_DENIED, KUDU__STATUS__CODE__NOT_AUTHORIZED},
    {ERR_NOT_LEADER, KUDU__STATUS__CODE__ABORTED},
    {ERR_CANCELLED, KUDU__STATUS__CODE__ABORTED},
    {ERR_MISMATCH, KUDU__STATUS__CODE__INVALID_ARGUMENT},
    {ERR_EXPIRED, KUDU__STATUS__CODE__INVALID_ARGUMENT},
    {ERR_BUSY, KUDU__STATUS__CODE__SERVICE_UNAVAILABLE},
    {ERR_NO_SPACE, KUDU__STATUS__CODE__IO_ERROR},
};

Kudu__Status *status_to_pb(const struct error *err, struct arena *arena) {
    Kudu__Status *status = pb_new(arena, &kudu__status__descriptor);
    status->code = KUDU__STATUS__CODE__RUNTIME_ERROR;
    for (size_t i = COUNT_OF(codes); i-- > 0;)
        if (codes[i].error == err->code) status->code = codes[i].status;
    status->message = arena_text(arena, slice_of_text(err->text));
    return status;
}

static struct error *error_of(enum error_code code, const Kudu__Status *status) {
    return status->message ? error_new(code, "%s", status->message)
                           : error_new(code, "status %d", status->code);
}

static enum error_code code_of(const Kudu__Status *status) {
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].status == status->code) return codes[i].error;
    return ERR_IO;
}

struct error *status_from_pb(const Kudu__Status *status) {
    if (!status || status->code == KUDU__STATUS__CODE__OK) return NULL;
    return error_of(code_of(status), status);
}

Kudu__TabletError *tablet_error_to_pb(Kudu__TabletError__Code code, const struct error *err,
                                      struct arena *arena) {
    Kudu__TabletError *pb = pb_new(arena, &kudu__tablet_error__descriptor);
    pb->status = status_to_pb(err, arena);
    pb->code = code == KUDU__TABLET_ERROR__CODE__UNKNOWN && err->code == ERR_MISMATCH
                   ? KUDU__TABLET_ERROR__CODE__MISMATCHED_SCHEMA
                   : code;
    if (err->code == ERR_DENIED) pb->code = KUDU__TABLET_ERROR__CODE__NOT_AUTHORIZED;
    switch (pb->code) {
    case KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND:
    case KUDU__TABLET_ERROR__CODE__SCANNER_EXPIRED:
        pb->status->code = KUDU__STATUS__CODE__NOT_FOUND;
        break;
    case KUDU__TABLET_ERROR__CODE__TABLET_NOT_RUNNING:
        pb->status->code = KUDU__STATUS__CODE__ILLEGAL_STATE;
        break;
    case KUDU__TABLET_ERROR__CODE__TXN_ILLEGAL_STATE:
    case KUDU__TABLET_ERROR__CODE__INVALID_SCHEMA:
    case KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SPEC:
    case KUDU__TABLET_ERROR__CODE__INVALID_SNAPSHOT:
    case KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SEQUENCE:
        if (err->code != ERR_UNSUPPORTED) pb->status->code = KUDU__STATUS__CODE__INVALID_ARGUMENT;
        break;
    default: break;
    }
    return pb;
}

struct error *tablet_error_from_pb(const Kudu__TabletError *pb) {
    if (!pb) return NULL;
    switch (pb->code) {
    case KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND:
    case KUDU__TABLET_ERROR__CODE__TABLET_NOT_RUNNING:
    case KUDU__TABLET_ERROR__CODE__TABLET_FAILED:
    case KUDU__TABLET_ERROR__CODE__NOT_THE_LEADER: return error_of(ERR_NOT_LEADER, pb->status);
    case KUDU__TABLET_ERROR__CODE__INVALID_SNAPSHOT:
    case KUDU__TABLET_ERROR__CODE__SCANNER_EXPIRED: return error_of(ERR_EXPIRED, pb->status);
    case KUDU__TABLET_ERROR__CODE__MISMATCHED_SCHEMA: return error_of(ERR_MISMATCH, pb->status);
    case KUDU__TABLET_ERROR__CODE__TXN_ILLEGAL_STATE: return error_of(ERR_CANCELLED, pb->status);
    case KUDU__TABLET_ERROR__CODE__THROTTLED: return error_of(ERR_BUSY, pb->status);
    default: return error_of(code_of(pb->status), pb->status);
    }
}

static const struct {
    enum error_code error;
    Kudu__MasterError__Code master;
} master_codes[] = {
    {ERR_NOT_FOUND, KUDU__MASTER_ERROR__CODE__TABLE_NOT_FOUND},
    {ERR_EXISTS, KUDU__MASTER_ERROR__CODE__TABLE_EXISTS},
    {ERR_NOT_LEADER, KUDU__MASTER_ERROR__CODE__NOT_THE_LEADER},
    {ERR_UNAVAILABLE, KUDU__MASTER_ERROR__CODE__NOT_READY},
    {ERR_DENIED, KUDU__MASTER_ERROR__CODE__NOT_AUTHORIZED},
};

Kudu__MasterError *master_error_to_pb(Kudu__MasterError__Code code, const struct error *err,
                                      struct arena *arena) {
    Kudu__MasterError *pb = pb_new(arena, &kudu__master_error__descriptor);
    pb->status = status_to_pb(err, arena);
    pb->code = code;
    for (size_t i = 0; i < COUNT_OF(master_codes); i++)
        if (code == KUDU__MASTER_ERROR__CODE__UNKNOWN && master_codes[i].error == err->code)
            pb->code = master_codes[i].master;
    return pb;
}

struct error *master_error_from_pb(const Kudu__MasterError *pb) {
    if (!pb) return NULL;
    for (size_t i = 0; i < COUNT_OF(master_codes); i++)
        if (master_codes[i].master == pb->code) return error_of(master_codes[i].error, pb->status);
    return error_of(code_of(pb->status), pb->status);
}

static const ProtobufCFieldDescriptor *error_field(const ProtobufCMessageDescriptor *type) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, "error");
    bool is_kudus = field && (field->descriptor == &kudu__master_error__descriptor ||
                              field->descriptor == &kudu__tablet_error__descriptor);
    return is_kudus ? field : NULL;
}

void *denial_to_pb(const ProtobufCMessageDescriptor *type, const struct error *err,
                   struct arena *arena) {
    const ProtobufCFieldDescriptor *field = err->code == ERR_DENIED ? error_field(type) : NULL;
    if (!field) return NULL;
    for (size_t i = 0; i < type->n_fields; i++)
        if (type->fields[i].label == PROTOBUF_C_LABEL_REQUIRED) return NULL;
    uint8_t *reply = pb_new(arena, type);
    *(void **)(reply + field->offset) =
        field->descriptor == &kudu__master_error__descriptor
            ? (void *)master_error_to_pb(KUDU__MASTER_ERROR__CODE__UNKNOWN, err, arena)
            : (void *)tablet_error_to_pb(KUDU__TABLET_ERROR__CODE__UNKNOWN, err, arena);
    return reply;
}

bool reply_has_error(const void *reply) {
    const ProtobufCFieldDescriptor *field =
        reply ? error_field(((const ProtobufCMessage *)reply)->descriptor) : NULL;
    return field && *(void *const *)((const uint8_t *)reply + field->offset);
}
