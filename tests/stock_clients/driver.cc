// Kudu's C++ client, told what to do as test_stock_clients.py says. Kudu's binary release has the
// library and no headers, so this declares the little that it calls.
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <tr1/memory>

using std::string;
using std::tr1::shared_ptr;

namespace kudu {
struct Status {
    const char *failure;
    ~Status() { delete[] failure; }
    string ToString() const;
};
struct MonoDelta {
    long nanoseconds;
};
struct KuduPartialRow {
    Status SetInt64(int column, long value);
};
namespace client {
struct KuduTable;
struct KuduWriteOperation {
    void *virtuals;
    shared_ptr<KuduTable> table;
    KuduPartialRow row;
};
struct KuduTable {
    KuduWriteOperation *NewInsert();
};
struct KuduSession {
    Status Apply(KuduWriteOperation *operation);
};
struct KuduScanBatch {
    void *data;
    KuduScanBatch();
    ~KuduScanBatch();
    int NumRows() const;
};
struct KuduScanner {
    void *data;
    explicit KuduScanner(KuduTable *table);
    ~KuduScanner();
    Status Open();
    bool HasMoreRows() const;
    Status NextBatch(KuduScanBatch *batch);
};
struct KuduClient {
    Status OpenTable(const string &name, shared_ptr<KuduTable> *table);
    shared_ptr<KuduSession> NewSession();
    Status ExportAuthenticationCredentials(string *credentials) const;
};
struct KuduClientBuilder {
    void *data;
    KuduClientBuilder();
    ~KuduClientBuilder();
    KuduClientBuilder &add_master_server_addr(const string &address);
    KuduClientBuilder &default_admin_operation_timeout(const MonoDelta &timeout);
    KuduClientBuilder &trusted_certificate(const string &pem);
    KuduClientBuilder &jwt(const string &text);
    KuduClientBuilder &import_authentication_credentials(string credentials);
    Status Build(shared_ptr<KuduClient> *client);
};
} // namespace client
} // namespace kudu

using namespace kudu::client;

static std::unique_ptr<KuduClientBuilder> builder;
static shared_ptr<KuduClient> built;

static void check(const kudu::Status &status) {
    if (status.failure) throw std::runtime_error(status.ToString());
}

static KuduClient &client() {
    if (!built) check(builder->Build(&built));
    return *built;
}

static string read_file(const string &path) {
    std::ifstream in(path, std::ios::binary);
    return string(std::istreambuf_iterator<char>(in), {});
}

static long insert_and_count(long key) {
    shared_ptr<KuduTable> table;
    check(client().OpenTable("t", &table));
    KuduWriteOperation *insert = table->NewInsert();
    check(insert->row.SetInt64(0, key));
    check(client().NewSession()->Apply(insert));
    KuduScanner scanner(table.get());
    KuduScanBatch batch;
    long count = 0;
    for (check(scanner.Open()); scanner.HasMoreRows(); count += batch.NumRows())
        check(scanner.NextBatch(&batch));
    return count;
}

static long obey(const string &verb, const string &word) {
    if (verb == "new") {
        built.reset();
        builder = std::make_unique<KuduClientBuilder>();
        builder->add_master_server_addr(word).default_admin_operation_timeout({5'000'000'000});
    } else if (verb == "trust") {
        builder->trusted_certificate(read_file(word));
    } else if (verb == "jwt") {
        builder->jwt(word);
    } else if (verb == "import") {
        builder->import_authentication_credentials(read_file(word));
    } else if (verb == "export") {
        string credentials;
        check(client().ExportAuthenticationCredentials(&credentials));
        std::ofstream(word, std::ios::binary) << credentials;
    } else if (verb == "insert") {
        return insert_and_count(std::stol(word));
    } else {
        throw std::invalid_argument(verb);
    }
    return 0;
}

int main() {
    for (string verb, word; std::cin >> verb && std::getline(std::cin >> std::ws, word);) {
        try {
            long result = obey(verb, word);
            std::cout << "ok " << result << std::endl;
        } catch (const std::exception &failure) {
            std::cout << "error " << failure.what() << std::endl;
        }
    }
    std::_Exit(0);
}
