package puku.trino;

import static io.trino.spi.StandardErrorCode.CONFIGURATION_INVALID;

import io.trino.spi.TrinoException;

import puku.client.Credentials;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** A catalog's properties. */
record Config(String masters, Credentials credentials, String lakeCatalog, Duration timeout) {
    static Config parse(Map<String, String> properties) {
        Map<String, String> rest = new HashMap<>(properties);
        String masters = take(rest, "puku.masters", "");
        Credentials credentials =
                new Credentials(rest.remove("puku.ca"), rest.remove("puku.token-file"));
        String lakeCatalog = take(rest, "puku.lake-catalog", "iceberg");
        String timeout = take(rest, "puku.timeout", "60s");
        if (!rest.isEmpty()) {
            throw invalid("unknown catalog properties: " + rest.keySet());
        } else if (masters.isEmpty()) {
            throw invalid("puku.masters must list the masters, such as 127.0.0.1:7051");
        } else if (!timeout.matches("[1-9]\\d{0,5}[smh]")) {
            throw invalid("puku.timeout must be like 30s or 2m, and not " + timeout);
        }
        return new Config(masters, credentials, lakeCatalog, Duration.parse("PT" + timeout));
    }

    private static String take(Map<String, String> properties, String key, String otherwise) {
        String value = properties.remove(key);
        return value == null ? otherwise : value;
    }

    private static TrinoException invalid(String message) {
        return new TrinoException(CONFIGURATION_INVALID, message);
    }
}
