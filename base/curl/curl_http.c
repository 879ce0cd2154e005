#include "base/curl/curl_http.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <strings.h>

#include "base/text.h"

enum { MAX_HEADER_BYTES = 256 << 10, RECEIVE_BYTES = 256 << 10 };

struct transfer {
    CURL *curl;
    const struct http_request *request;
    struct http_response *response;
    struct curl_slist *headers;
    bool is_too_long, is_cut_short;
    char problem[CURL_ERROR_SIZE];
};

/* A handle for each thread */

static pthread_key_t handle_key;

static void free_handle(void *handle) {
    curl_easy_cleanup(handle);
}

static void start_library(void) {
    CHECK(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    CHECK(pthread_key_create(&handle_key, free_handle) == 0);
}

static CURL *own_handle(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK(pthread_once(&once, start_library) == 0);
    CURL *handle = pthread_getspecific(handle_key) ?: curl_easy_init();
    CHECK(handle && pthread_setspecific(handle_key, handle) == 0);
    return handle;
}

/* The response. To take fewer bytes than were offered ends the transfer. */

static unsigned status_of(const struct transfer *transfer) {
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return (unsigned)status;
}

static size_t on_header(char *line, size_t one UNUSED, size_t size, void *arg) {
    struct buffer *headers = &((struct transfer *)arg)->response->headers;
    if (slice_starts_with(slice_of(line, size), "HTTP/")) headers->size = 0; /* After a 100. */
    if (headers->size + size > MAX_HEADER_BYTES) return 0;
    put_bytes(headers, slice_of(line, size));
    return size;
}

static size_t on_body(char *bytes, size_t one UNUSED, size_t size, void *arg) {
    struct transfer *transfer = arg;
    struct buffer *body = &transfer->response->body;
    bool succeeded = status_of(transfer) / 100 == 2;
    size_t room = (succeeded ? transfer->request->limit : HTTP_MAX_ERROR_BYTES) - body->size;
    put_bytes(body, slice_of(bytes, MIN(size, room)));
    if (size <= room) return size;
    *(succeeded ? &transfer->is_too_long : &transfer->is_cut_short) = true;
    return 0;
}

static int on_progress(void *arg, curl_off_t down_total UNUSED, curl_off_t down UNUSED,
                       curl_off_t up_total UNUSED, curl_off_t up UNUSED) {
    const atomic_bool *cancelled = ((struct transfer *)arg)->request->cancelled;
    return cancelled && atomic_load(cancelled);
}

/* The request */

#define SET(transfer, option, value) curl_easy_setopt((transfer)->curl, CURLOPT_##option, value)

static void add_header(struct transfer *transfer, const char *line) {
    transfer->headers = curl_slist_append(transfer->headers, line);
    CHECK(transfer->headers);
}

static bool is_loopback(const char *host) {
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

/* Gives "host:port", to name in errors: the rest of a URL may hold a token. */
static struct error *set_target(struct transfer *transfer, char **peer) {
    CURLU *url = curl_url();
    char *host = NULL, *port = NULL;
    CHECK(url);
    CURLUcode code = curl_url_set(url, CURLUPART_URL, transfer->request->url, 0);
    if (!code) code = curl_url_get(url, CURLUPART_HOST, &host, 0);
    if (!code) code = curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    if (!code) {
        *peer = xformat("%s:%s", host, port);
        if (is_loopback(host)) SET(transfer, PROXY, "");
    }
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(url);
    if (code) return error_new(ERR_INVALID, "the URL is wrong: %s", curl_url_strerror(code));
    SET(transfer, URL, transfer->request->url);
    SET(transfer, PATH_AS_IS, 1L);
    SET(transfer, PROTOCOLS_STR, "http,https");
    return NULL;
}

static void set_method(struct transfer *transfer) {
    const struct http_request *request = transfer->request;
    SET(transfer, CUSTOMREQUEST, request->method);
    if (strcmp(request->method, "HEAD") == 0) SET(transfer, NOBODY, 1L);
    if (strcmp(request->method, "PUT") != 0 && strcmp(request->method, "POST") != 0) return;
    SET(transfer, POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
    SET(transfer, POSTFIELDS, request->body.size ? (const char *)request->body.data : "");
    add_header(transfer, "content-type: application/octet-stream");
}

/* S3 checks the body against this hash, so no byte changes on the way unnoticed. */
static void set_signature(struct transfer *transfer, const struct http_signer *signer) {
    struct slice body = transfer->request->body;
    uint8_t hash[SHA256_DIGEST_LENGTH];
    CHECK(SHA256(body.data, body.size, hash));
    struct buffer header CLEANUP(buffer_release) = {0};
    buffer_format(&header, "x-amz-content-sha256: ");
    for (size_t i = 0; i < sizeof hash; i++) buffer_format(&header, "%02x", hash[i]);
    add_header(transfer, (const char *)header.data);

    char *scope AUTO_FREE = xformat("aws:amz:%s:s3", signer->region);
    SET(transfer, AWS_SIGV4, scope);
    SET(transfer, USERNAME, signer->key_id);
    SET(transfer, PASSWORD, signer->secret);
}

static void set_conduct(struct transfer *transfer) {
    long silence_s = transfer->request->silence_s;
    SET(transfer, USERAGENT, "puku/" PUKU_VERSION);
    SET(transfer, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(transfer, NOSIGNAL, 1L);
    SET(transfer, CONNECTTIMEOUT, silence_s ?: HTTP_CONNECT_LIMIT_S);
    SET(transfer, LOW_SPEED_LIMIT, 1L);
    SET(transfer, LOW_SPEED_TIME, silence_s ?: HTTP_STALL_LIMIT_S);
    SET(transfer, BUFFERSIZE, (long)RECEIVE_BYTES);
    SET(transfer, ERRORBUFFER, transfer->problem);
    SET(transfer, HEADERFUNCTION, on_header);
    SET(transfer, HEADERDATA, transfer);
    SET(transfer, WRITEFUNCTION, on_body);
    SET(transfer, WRITEDATA, transfer);
    SET(transfer, NOPROGRESS, 0L);
    SET(transfer, XFERINFOFUNCTION, on_progress);
    SET(transfer, XFERINFODATA, transfer);
}

static enum error_code code_of_failure(CURLcode failure) {
    switch (failure) {
    case CURLE_OPERATION_TIMEDOUT: return ERR_TIMEOUT;
    case CURLE_PEER_FAILED_VERIFICATION: /* These will fail again. */
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT: return ERR_INVALID;
    default: return ERR_NETWORK;
    }
}

static struct error *perform(struct transfer *transfer) {
    const struct http_request *request = transfer->request;
    char *peer AUTO_FREE = NULL;
    TRY(set_target(transfer, &peer));
    set_method(transfer);
    set_conduct(transfer);
    if (request->signer) set_signature(transfer, request->signer);
    if (request->authorities_file) SET(transfer, CAINFO, request->authorities_file);
    for (size_t i = 0; i < request->headers.count; i++)
        add_header(transfer, request->headers.items[i]);
    SET(transfer, HTTPHEADER, transfer->headers);

    CURLcode failure = curl_easy_perform(transfer->curl);
    transfer->response->status = status_of(transfer);
    if (!failure || transfer->is_cut_short) return NULL;
    if (transfer->is_too_long)
        return error_new(ERR_CORRUPT, "it is longer than %zu bytes", request->limit);
    TRY(check_not_cancelled(request->cancelled));
    return error_new(code_of_failure(failure), "no answer from %s: %s", peer,
                     transfer->problem[0] ? transfer->problem : curl_easy_strerror(failure));
}

struct error *curl_http(struct env *env UNUSED, const struct http_request *request,
                        struct http_response *response) {
    struct transfer transfer = {.curl = own_handle(), .request = request, .response = response};
    struct error *err = perform(&transfer);
    curl_easy_reset(transfer.curl); /* It keeps its connections, and none of our pointers. */
    curl_slist_free_all(transfer.headers);
    return err;
}
